import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pymc_rbm.machines.general import FormulaScored
from tests import truth


@given(
    shape=st.tuples(st.integers(1, 140), st.integers(1, 140)),
    rows=st.sampled_from([(), (5,)]),
    count=st.sampled_from([5, 600]),
)
def test_the_kernel_equals_the_differentiated_formula(shape, rows, count):
    rng = np.random.default_rng(4)
    machine = truth.machine(
        rng.normal(0, 0.3, shape), *(rng.normal(size=(*rows, n)) for n in shape)
    )
    states, weights = rng.integers(2, size=(count, shape[0])), rng.normal(size=count) / count
    fast, plain = machine.scored(states), FormulaScored(states)
    np.testing.assert_allclose(fast.aim(machine), plain.aim(machine), atol=1e-4)
    found, expected = ({**x.gradient(weights), **x.statistics()} for x in (fast, plain))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)
