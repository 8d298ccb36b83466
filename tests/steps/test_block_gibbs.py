import multiprocessing

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_rbm as pr
from tests import truth

W, b, c = truth.random_parameters(4, 3)
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1}


def sample(draws=2000, **options):
    return pm.sample(draws, **{"tune": 200, "chains": 1, "cores": 1} | QUIET | options)


def test_plain_sample_assigns_it_and_gets_the_joint_frequencies():
    with pm.Model():
        pr.RBM("v", W, b, c)
        idata = sample(10_000)
    truth.assert_frequencies(truth.number(idata.posterior["v"]), truth.probs(W, b, c))
    assert {"flip_rate", "sweeps"} <= set(idata.sample_stats)
    assert (az.summary(idata)["ess_bulk"] > 8000).all()


def test_fair_units_neither_alternate_nor_stick():
    with pm.Model():
        pr.RBM("v", 0 * W, 0 * b, 0 * c)
        numbers = truth.number(sample(20_000, block_gibbs={"sweeps": 1}).posterior["v"][0])
    truth.assert_frequencies(16 * numbers[::2] + numbers[1::2], np.ones(256))


def test_batches_of_biases_and_weights():
    with pm.Model():
        pr.RBM("v", np.array([W, -W]), np.array([b, -b])[:, None], c, shape=(3, 2, 2, 4))
        v = sample(block_gibbs={"sweeps": 30}).posterior["v"].values
    for i, j in np.ndindex(2, 2):
        truth.assert_frequencies(
            truth.number(v[..., i, j, :]), truth.probs((-1) ** j * W, (-1) ** i * b, c)
        )


def test_beside_nuts_with_free_parameters_the_prior_comes_back():
    with pm.Model():
        pr.RBM("v", pm.Normal("scale", 1, 0.5) * W, b, c)
        idata = sample(4000)
    scales = np.linspace(-1.5, 3.5, 101)
    expected = np.average(
        [truth.probs(s * W, b, c) for s in scales], 0, np.exp(-2 * (scales - 1) ** 2)
    )
    truth.assert_frequencies(truth.number(idata.posterior["v"][0, ::4]), expected)
    assert abs(idata.posterior["scale"].mean() - 1) < 4 * az.mcse(idata)["scale"]


def test_every_way_to_run_chains_gives_the_same_draws_after_a_threaded_fit(digits):
    machine = pr.fit(digits[0], 200, updates=20, random_seed=1, progressbar=False).machine
    with pm.Model() as model:
        pr.RBM("v", machine=machine, shape=(40, 64))
    options = {"model": model, "chains": 2, "tune": 60, "block_gibbs": {"sweeps": 50}}
    in_turn = sample(20, **options).posterior["v"].values
    assert len(np.unique(in_turn.reshape(40, -1), axis=0)) == 40
    for method in multiprocessing.get_all_start_methods():
        found = sample(20, cores=2, mp_ctx=method, progressbar=method == "fork", **options)
        np.testing.assert_array_equal(found.posterior["v"], in_turn)


@pytest.mark.parametrize("cores", [1, 2])
def test_chains_start_apart_so_that_r_hat_sees_far_modes(cores):
    with pm.Model():
        pr.RBM("v", machine=truth.two_modes()[0])
        assert az.rhat(sample(200, chains=2, cores=cores))["v"].min() > 2


def test_initvals_are_respected_and_checked():
    with pm.Model():
        pr.RBM("v", machine=truth.two_modes()[0])
        assert sample(100, chains=2, initvals={"v": np.zeros(40, int)}).posterior["v"].mean() < 0.1
        with pytest.raises(ValueError, match="holds 2"):
            sample(100, initvals={"v": np.full(40, 2)})


def test_tempering_gets_the_modes_weights():
    machine, _, weight = truth.two_modes()
    with pm.Model():
        pr.RBM("v", machine=machine, shape=(4, 40))
        idata = sample(1500, block_gibbs={"tempering": True})
    on = idata.posterior["v"].mean("v_dim_1") > 0.5
    assert abs(on.mean() - weight) < 4 * az.mcse(on.mean("v_dim_0").values) < 0.08
    assert idata.sample_stats["round_trips"].sum() > 100
    assert idata.sample_stats["swap_rate"][0, -1] > 0.3


def test_slow_mixing_earns_more_sweeps():
    def sweeps(weight):
        with pm.Model():
            pr.RBM("v", machine=truth.ferromagnet(20, weight, -10 * weight)[0], shape=(50, 20))
            return sample(10, tune=800).sample_stats["sweeps"].values

    quick, slow = sweeps(0.01), sweeps(0.28)
    assert np.ptp(slow) == 0
    assert slow.max() > 3 * quick.max()


def test_a_step_passed_by_hand_follows_new_data():
    with pm.Model():
        v = pr.RBM("v", W, pm.Data("b", np.full((2, 4), 20.0)), c)
        step = pr.BlockGibbs([v])
        assert sample(10, step=step).posterior["v"].values.all()
        pm.set_data({"b": np.full((3, 4), -20.0)})
        np.testing.assert_array_equal(sample(10, step=step).posterior["v"], np.zeros((1, 10, 3, 4)))
        with pytest.raises(ValueError, match="x is not one"):
            pr.BlockGibbs([pm.Normal("x")])


def test_beside_nuts_chains_in_turn_warm_up_as_they_do_in_processes():
    with pm.Model():
        v = pr.RBM("v", machine=truth.ferromagnet(20, 0.28, -2.8)[0], shape=(20, 20))
        pm.Normal("y", v[0, 0], pm.HalfNormal("sigma"), observed=[0.0, 2.0])
        in_turn, apart = (sample(20, chains=2, cores=cores) for cores in (1, 2))
    assert in_turn.posterior.dataset.equals(apart.posterior.dataset)


def test_nuts_skips_a_term_that_it_does_not_move():
    with pm.Model() as model:
        pm.Normal(
            "y",
            pr.RBM("v", W, b, c, shape=(5, 4)),
            pm.HalfNormal("sigma"),
            observed=np.ones((5, 4)),
        )
    graph = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function.maker.fgraph
    assert "Dot" not in str(graph.toposort())
    assert "Dot" in str(model.compile_logp().f.maker.fgraph.toposort())
