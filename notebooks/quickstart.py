"""Learn a machine from handwritten digits, and use it as a prior to denoise others."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from sklearn.datasets import load_digits

import pymc_rbm as pr


def main():
    rng = np.random.default_rng(1)
    images = rng.permutation(load_digits().data > 7)
    train, test = images[:1400], images[1400:]

    fit = pr.fit(train, n_hidden=20, random_seed=rng)
    print(fit)
    rates = (train.sum(0) + 0.5) / (len(train) + 1)
    independent = np.log(np.where(test, rates, 1 - rates)).sum(1).mean()
    print("\nHeld-out log-likelihood, in nats an image")
    print(f"  RBM                 {pr.log_prob(fit.machine, test).mean():.2f}")
    print(f"  independent pixels  {independent:.2f}\n")

    clean = test[:40]
    noisy = clean ^ (rng.random(clean.shape) < 0.1)
    with pm.Model(coords={"image": range(len(clean)), "pixel": range(64)}):
        v = pr.RBM("v", machine=fit.machine, dims=("image", "pixel"))
        noise = pm.Beta("noise", 1, 9)
        pm.Bernoulli("y", p=pm.math.switch(v, 1 - noise, noise), observed=noisy)
        # Convergence is judged on the noise below: most pixels never change.
        idata = pm.sample(chains=4, compute_convergence_checks=False, random_seed=rng)
    print(az.summary(idata, var_names="noise"))

    denoised = idata.posterior["v"].mean(("chain", "draw")).to_numpy()
    before, after = np.mean(noisy != clean), np.mean((denoised > 0.5) != clean)
    print(f"\nWrong pixels: {before:.1%} before denoising, {after:.1%} after")

    rows = {"clean": clean, "noisy": noisy, "posterior\nmean": denoised}
    figure, axes = plt.subplots(3, 12, figsize=(10, 2.7), layout="constrained")
    for line, (label, pictures) in zip(axes, rows.items(), strict=True):
        line[0].set_ylabel(label)
        for axis, picture in zip(line, pictures, strict=False):
            axis.imshow(picture.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
            axis.set(xticks=[], yticks=[])
    figure.savefig("quickstart.png", dpi=110)
    print("Saved quickstart.png")


if __name__ == "__main__":
    main()
