"""Machines for measurements, on patches of scikit-learn's two sample photographs."""

import numpy as np
from sklearn.datasets import load_sample_images

import pymc_rbm as pr

QUIET = {"random_seed": 0, "progressbar": False}
STRIP, PARTS = 40, {"train": (0, 1, 3, 4, 6, 7), "valid": (2,), "test": (5,)}


def photographs():
    return np.stack(load_sample_images().images).mean(-1) / 255


def cut(images, part, size, count):
    """Patches from every eighth upright strip, so that no two parts share a pixel."""
    rng, strips = np.random.default_rng(0), np.arange(images.shape[2] // STRIP)
    left = rng.choice(strips[np.isin(strips % 8, PARTS[part])], count) * STRIP
    left += rng.integers(STRIP - size + 1, size=count)
    top = rng.integers(images.shape[1] - size + 1, size=count)
    windows = np.lib.stride_tricks.sliding_window_view(images, (size, size), (1, 2))
    return windows[rng.integers(len(images), size=count), top, left]


def whitened_patches(part):
    """8 x 8, with noise of one grey level, under the training patches' ZCA."""
    images = photographs()
    images += np.random.default_rng(0).uniform(-0.5, 0.5, images.shape) / 255
    train, held = (
        cut(images, x, 8, n).reshape(n, -1) for x, n in (("train", 50_000), (part, 10_000))
    )
    variances, axes = np.linalg.eigh(np.cov(train.T))
    return [(x - train.mean(0)) @ (axes / np.sqrt(variances) @ axes.T) for x in (train, held)]


def whitened_images():
    """At half the size, under the filter of Olshausen and Field (1997)."""
    images = photographs()[:, :426].reshape(2, 213, 2, 320, 2).mean((2, 4))
    frequency = np.hypot(np.fft.fftfreq(images.shape[1])[:, None], np.fft.fftfreq(images.shape[2]))
    filtered = np.fft.ifft2(
        np.fft.fft2(images) * frequency * np.exp(-((frequency / 0.4) ** 4))
    ).real
    return filtered / filtered.std()


def densities(part="test", kinds=("rbm", "spike-slab", "mean-covariance"), **options):
    train, held = whitened_patches(part)
    print(f"A normal: {-np.mean((held**2).sum(1)) / 2 - 32 * np.log(2 * np.pi):.1f}")
    for kind in kinds:
        fit = pr.fit(train, 64, kind=kind, **options, **QUIET)
        log_z = pr.log_z(fit.machine, tol=0.5, max_sweeps=2e7, **QUIET)
        score = pr.log_prob(fit.machine, held, log_z=log_z.upper).mean()
        print(
            f"{fit.machine}: {score:.1f} in {fit.idata.attrs['seconds']:.0f} s; {log_z}", flush=True
        )


def filters(path):
    """From pieces that are not blank, each brought to the same contrast."""
    pieces = cut(whitened_images(), "train", 38, 3000)
    pieces = pieces[pieces.std((1, 2)) > 0.3]
    fit = pr.fit(pieces / pieces.std((1, 2), keepdims=True), kind="convolutional", **QUIET)
    pr.plot_weights(fit).savefig(path)
    print(f"{fit}\nIts filters are in {path}.")


def run(bench):
    densities(updates=3000)
    bench.cache.mkdir(exist_ok=True)
    filters(bench.cache / "filters.png")
