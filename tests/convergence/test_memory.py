import numpy as np

from pymc_rbm.convergence.memory import remembers


def looks(rates, seed=0):
    return (np.random.default_rng(seed).random((2, *rates.shape)) < rates).astype(np.int8)


def test_independent_looks_seldom_raise_an_alarm_even_with_rare_units():
    rates = np.broadcast_to(np.geomspace(1e-4, 0.5, 300), (400, 256, 300))
    assert remembers(*looks(rates)).mean() < 0.02


def test_one_stuck_chain_one_frozen_unit_and_a_faint_wide_mode_are_each_noticed():
    rates = np.full((3, 256, 500), 0.1)
    rates[0, 0] = 0.9
    rates[1, :, 0] = np.arange(256) % 2
    rates[2, ::2] = 0.2
    assert remembers(*looks(rates)).all()
