"""Each machine as one would write it in float32 NumPy: a sweep, and a PCD-1 update under Adam."""

import numpy as np

rng = np.random.default_rng(0)


def sigmoid(x):
    return 1 / (1 + np.exp(-np.maximum(x, -60)))


def coins(chances):
    return (rng.random(chances.shape, np.float32) < chances).astype(np.float32)


def normals(shape):
    return rng.standard_normal(shape, np.float32)


class Peer:
    """`own` lists the parameters. `statistics(v)` gives the gradient of some rows' log masses."""

    def __init__(self, rows, *arrays):
        self.data, self.v = np.array([rows, rows], np.float32)
        self.own = [np.array(x, np.float32, order="C") for x in arrays]
        self.moments = [np.zeros((2, *x.shape), np.float32) for x in self.own]

    def slopes(self):
        self.sweep()
        return [
            a - b for a, b in zip(self.statistics(self.data), self.statistics(self.v), strict=True)
        ]

    def update(self):
        for x, (first, second), slope in zip(self.own, self.moments, self.slopes(), strict=True):
            first += 0.1 * (slope - first)
            second += 0.001 * (slope * slope - second)
            x += 1e-5 * first / (np.sqrt(second) + 1e-8)


class Ising(Peer):
    def __init__(self, machine, rows):
        super().__init__(rows, machine.W, machine.visible.bias)

    def sweep(self):
        W, b = self.own
        marks = rng.logistic(size=self.v.shape).astype(np.float32) - b
        for unit in range(len(b)):
            self.v[:, unit] = self.v @ W[unit] > marks[:, unit]

    def statistics(self, v):
        return v.T @ v, v.sum(0)


class Restricted(Peer):
    def __init__(self, machine, rows):
        super().__init__(rows, *machine.parameters.values())

    def sweep(self):
        W, b, c = self.own
        self.v = coins(sigmoid(coins(sigmoid(self.v @ W + c)) @ W.T + b))

    def statistics(self, v):
        h = sigmoid(v @ self.own[0] + self.own[2])
        return v.T @ h, v.sum(0), h.sum(0)


class Deep(Peer):
    def __init__(self, machine, rows):
        super().__init__(rows, *machine.weights, *machine.biases)
        self.top = np.zeros((len(rows), machine.sizes[2]), np.float32)

    def sweep(self):
        W, U, b, c, d = self.own
        self.h = coins(sigmoid(self.v @ W + self.top @ U.T + c))
        self.v, self.top = coins(sigmoid(self.h @ W.T + b)), coins(sigmoid(self.h @ U + d))

    def slopes(self):
        self.sweep()
        W, U, _, c, d = self.own
        h = sigmoid(field := self.data @ W + c)
        for _ in range(3):
            h = sigmoid(field + (top := sigmoid(h @ U + d)) @ U.T)
        phases = [
            (v.T @ h, h.T @ top, v.sum(0), h.sum(0), top.sum(0))
            for v, h, top in ((self.data, h, top), (self.v, self.h, self.top))
        ]
        return [a - b for a, b in zip(*phases, strict=True)]


class SpikeSlab(Peer):
    def __init__(self, machine, rows):
        super().__init__(
            rows, machine.W, machine.slab_mean.ravel(), machine.hidden.bias, machine.whitening
        )
        self.x = self.v @ self.own[3]

    def spikes(self, responses):
        terms = responses * (responses / 2 + self.own[1])
        return sigmoid(terms[:, ::2] + terms[:, 1::2] + self.own[2])

    def sweep(self):
        W, means = self.own[:2]
        on = np.repeat(coins(self.spikes(responses := self.x @ W)), 2, 1)
        self.x = on * (responses + means + normals(on.shape)) @ W.T + normals(self.x.shape)

    def slopes(self):
        self.v = self.x @ np.linalg.inv(self.own[3])
        if np.linalg.eigvalsh(self.own[0] @ self.own[0].T)[-1] > 0.98:  # to stay normalisable
            self.own[0] *= 0.999
        return super().slopes()

    def statistics(self, v):
        W, means, _, A = self.own
        h = self.spikes(responses := (x := v @ A) @ W)
        slabs = (on := np.repeat(h, 2, 1)) * (responses + means)
        return x.T @ slabs, (on * responses).sum(0), h.sum(0), v.T @ (slabs @ W.T - x)


class MeanCovariance(Peer):
    """Trajectories of eight leaps, as ours have."""

    def __init__(self, machine, rows):
        biases = np.split(machine.hidden.bias, [machine.n_linear])
        super().__init__(rows, *machine.gating(), *biases, machine.whitening)
        self.x = self.v @ self.own[-1]

    def fields(self, x):
        W, C, P, c, d, _ = self.own
        return x @ W + c, d - (responses := x @ C) ** 2 @ P / 2, responses

    def pull(self, x):
        (W, C, P), (mean, gate, responses) = self.own[:3], self.fields(x)
        return sigmoid(mean) @ W.T - (sigmoid(gate) @ P.T * responses) @ C.T - x

    def log_mass(self, x, momentum):
        gates = sum(
            (np.maximum(f, 0) + np.log1p(np.exp(-abs(f)))).sum(1) for f in self.fields(x)[:2]
        )
        return gates - (x * x + momentum * momentum).sum(1) / 2

    def sweep(self):
        x, momentum = self.x, normals(self.x.shape)
        before = self.log_mass(x, momentum)
        for leap in range(8):
            momentum = momentum + (0.1 if leap else 0.05) * self.pull(x)
            x = x + 0.1 * momentum
        gain = self.log_mass(x, momentum + 0.05 * self.pull(x)) - before
        self.x = np.where((gain > -rng.exponential(size=len(x)))[:, None], x, self.x)

    def slopes(self):
        self.v = self.x @ np.linalg.inv(self.own[-1])
        return super().slopes()

    def statistics(self, v):
        mean, gate, responses = self.fields(x := v @ self.own[-1])
        m, k = sigmoid(mean), sigmoid(gate)
        factors = -x.T @ (k @ self.own[2].T * responses)
        return x.T @ m, factors, -(responses**2).T @ k / 2, m.sum(0), k.sum(0), v.T @ self.pull(x)


class Temporal(Peer):
    """Four sequences of 25 frames."""

    def __init__(self, machine, rows):
        super().__init__(rows, *machine.frame.parameters.values(), machine.U, machine.V)
        self.remember()

    def remember(self):
        W, b, c, U, V = self.own
        drives, memories = (
            (self.data @ W + c).reshape(4, 25, -1),
            np.zeros((4, 26, len(c)), np.float32),
        )
        for time in range(25):
            memories[:, time + 1] = sigmoid(drives[:, time] + memories[:, time] @ U)
        self.before, self.after = memories[:, :-1].reshape(100, -1), memories[:, 1:]
        self.b, self.c = b + self.before @ V, c + self.before @ U

    def sweep(self):
        W = self.own[0]
        self.v = coins(sigmoid(coins(sigmoid(self.v @ W + self.c)) @ W.T + self.b))

    def slopes(self):
        self.remember()
        self.sweep()
        W, _, _, U, V = self.own
        means, theirs = self.after.reshape(100, -1), sigmoid(self.v @ W + self.c)
        on_v, on_h = self.data - self.v, means - theirs
        pulls, back = (on_v @ V.T + on_h @ U.T).reshape(4, 25, -1), np.zeros_like(self.after)
        for time in range(23, -1, -1):
            r = self.after[:, time]
            back[:, time] = (pulls[:, time + 1] + back[:, time + 1] @ U.T) * r * (1 - r)
        on_h += (back := back.reshape(100, -1))
        pairs = self.data.T @ (means + back) - self.v.T @ theirs
        return pairs, on_v.sum(0), on_h.sum(0), self.before.T @ on_h, self.before.T @ on_v


class Convolutional(Peer):
    """Filters of 7 x 7 on 28 x 28 pixels, in pools of 2 x 2."""

    def __init__(self, machine, rows):
        super().__init__(
            rows, machine.W, machine.visible.bias, machine.hidden.bias[: machine.n_filters]
        )

    def means(self, v):
        patches = np.lib.stride_tricks.sliding_window_view(
            v.reshape(-1, 28, 28), (7, 7), (1, 2)
        ).reshape(-1, 49)
        odds = np.exp(np.minimum(patches @ self.own[0] + self.own[2], 60)).reshape(
            -1, 11, 2, 11, 2, 24
        )
        return patches, odds / (1 + odds.sum((2, 4), keepdims=True))

    def sweep(self):
        chances = self.means(self.v)[1]
        h, marks = np.empty_like(chances), rng.random(chances[:, :, 0, :, 0].shape, np.float32)
        for i, j in np.ndindex(2, 2):
            h[:, :, i, :, j] = (marks >= 0) & (marks < chances[:, :, i, :, j])
            marks -= chances[:, :, i, :, j]
        parts, field = (
            (self.own[0] @ h.reshape(-1, 24).T).reshape(7, 7, -1, 22, 22),
            np.zeros((len(h), 28, 28), np.float32),
        )
        for i, j in np.ndindex(7, 7):
            field[:, i : i + 22, j : j + 22] += parts[i, j]
        self.v = coins(sigmoid(field.reshape(len(h), -1) + self.own[1]))

    def statistics(self, v):
        patches, means = self.means(v)
        return patches.T @ means.reshape(-1, 24), v.sum(0), means.reshape(-1, 24).sum(0)


PEERS = {
    "boltzmann": Ising,
    "dbn": Restricted,
    "dbm": Deep,
    "spike-slab": SpikeSlab,
    "mean-covariance": MeanCovariance,
    "temporal": Temporal,
    "convolutional": Convolutional,
}
