"""Print learnergy's seconds for a sweep of 100 chains, and for a CD-1 update on 100 rows."""

import sys
import time

import torch
from learnergy.models.bernoulli import RBM, ConvRBM

torch.set_num_threads(1)
if sys.argv[1] == "dbn":  # its top machine
    model, rows = RBM(500, 2000), torch.rand(1000, 500)
else:
    model, rows = ConvRBM(n_filters=24), torch.rand(1000, 1, 28, 28)
rows = (rows < 0.13).float()
dataset = torch.utils.data.TensorDataset(rows, torch.zeros(len(rows)))


def sweep():
    with torch.no_grad():
        model.visible_sampling(model.hidden_sampling(rows[:100])[1])


def best_time(function):
    ends = [time.perf_counter()]
    for _ in range(5):
        function()
        ends.append(time.perf_counter())
    return min(torch.tensor(ends, dtype=torch.float64).diff().tolist())


print(best_time(sweep), best_time(lambda: model.fit(dataset, batch_size=100, epochs=1)) / 10)
