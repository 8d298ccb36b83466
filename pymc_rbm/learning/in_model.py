"""A PyMC model's logp as something for the loop to climb."""

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.graph import Variable

from pymc_rbm.learning.coordinates import Centring
from pymc_rbm.learning.methods import Method, Tempering
from pymc_rbm.learning.modes import check_mode_exists, is_gap
from pymc_rbm.learning.monitor import Monitor, table_facts
from pymc_rbm.learning.objective import Objective, default_rate, default_updates
from pymc_rbm.learning.priors import FLAT
from pymc_rbm.machines import EnergyModel, Machine
from pymc_rbm.posterior.machine import machines_at, rbm_variables
from pymc_rbm.posterior.scores import observed_rows
from pymc_rbm.sampling.equilibrium import draw_states
from pymc_rbm.sampling.sweeps import with_gaps_filled
from pymc_rbm.steps import BlockGibbs
from pymc_rbm.steps.cut import CutModel
from pymc_rbm.steps.graph import PointFunction, find_rbm, unwrapped, without_names

_WATCHED_ROWS = 128


def _some_draws(machine: EnergyModel, rng: np.random.Generator) -> NDArray:
    shape = (max(_WATCHED_ROWS // machine.n_members, 1), machine.n_members)
    return draw_states(machine, shape, rng)[0].swapaxes(0, 1).reshape(-1, machine.visible.n_units)


class ModelObjective(Objective):
    """logp without the Jacobian, as `pm.find_MAP` has it, for each row of the first observed RBM.

    An exact log Z brings its own gradient, and for any other, states stand in. The gradient is
    centred only once it is whole, priors included: centring a part of it would move the optimum.
    Gaps in an observed RBM are redrawn in every update.
    """

    def __init__(
        self, model: pm.Model, method: Method | None, updates: int | None, rng: np.random.Generator
    ) -> None:
        self.method = method = method or Tempering()
        self.model, self.rng, owners = model, rng, model.values_to_rvs
        values = self.values = [
            x for x in model.continuous_value_vars if not is_gap(owners[x], model)
        ]
        self.point = model.initial_point(int(rng.integers(2**31)))
        check_mode_exists(model, self.point)
        observed = [item for item in rbm_variables(model).items() if item[1] in model.observed_RVs]
        if not observed or not values:
            raise ValueError(
                "fit() needs a model with an observed RBM and a free continuous variable."
            )
        self.name, variable = observed[0]
        self.data, found = observed_rows(model, variable), find_rbm(variable)
        self.cut = CutModel(model, values, self.point, jacobian=False, everything=False)
        start = self.cut.flatten(self.point)
        self.parameters = (start + rng.normal(0, 0.01, len(start))).astype(
            np.float32
        )  # W = 0 is a saddle
        self.slope, self.rate = np.empty_like(self.parameters), default_rate(self.parameters)
        self.shapes = {value.name: self.point[value.name] for value in values}
        self.gap_steps = [
            BlockGibbs([x], sweeps=2, model=model, rng=rng)
            for x in model.free_RVs
            if is_gap(x, model)
        ]

        machines = self.cut.machines(self.parameters.astype(float), self.point)
        self.counts, self.states = (
            self.cut.counts(start, self.point),
            [_some_draws(m, rng) for m in machines],
        )
        self.memories = [
            method.start(m, states, rng) for m, states in zip(machines, self.states, strict=True)
        ]

        expressions, inputs = without_names(
            model.replace_rvs_by_values(found.parameters), model.value_vars
        )
        self.op, self.machine_parameters = found.plain.owner.op, PointFunction(expressions, None)
        if not isinstance(first := self._machine(), EnergyModel):
            raise first.lacks("be fitted inside a model. Use pm.find_MAP or pm.sample")
        self.centring = Centring(first, rng)
        self.updates = default_updates(updates, self.data[..., 0].size, self._machine())
        self.monitor = Monitor()
        self._find_direct(expressions, [inputs[value.name] for value in values])

    def _find_direct(self, expressions: list[Variable], values: list[Variable]) -> None:
        # Centring can reach a parameter only if it is itself a variable, shared by all rows.
        slopes = self.split(self.slope)
        self.direct = {}
        for (name, ndim), expression in zip(
            self.op.structure.core_ndims.items(), expressions, strict=True
        ):
            if (source := unwrapped(expression)) in values and source.ndim == ndim:
                self.direct[name] = slopes[source.name]
        layer = self._machine().visible  # whose bias must be a field, and not scale with a length
        plain = len(layer.bias_owners) == layer.width and layer.kernel != "counts"
        plain = plain and type(self._machine()) is Machine
        self.centred = plain and all(name in self.direct for name in self.centring.couplings)

    def _machine(self) -> EnergyModel:
        self.point |= self.cut.unflatten(self.parameters)
        return self.op.model(self.machine_parameters(self.point))

    def _batch(self, rng: np.random.Generator) -> tuple[EnergyModel, NDArray]:
        rows, flat = self.data.shape[:-1], self.data.reshape(-1, self.data.shape[-1])
        chosen = rng.choice(len(flat), min(len(flat), _WATCHED_ROWS), replace=False)
        machine, states = self._machine().rows(chosen, rows), flat[chosen]
        return machine, with_gaps_filled(machine, states, 4, rng)

    def gradient(self) -> NDArray:
        flat, pulls = self.parameters.astype(float), []
        self.point |= self.cut.unflatten(flat)
        for step in self.gap_steps:
            self.point = step.step(self.point)[0]
        for k, machine in enumerate(self.cut.machines(flat, self.point)):
            self.states[k], weights = self.method.advance(
                self.memories[k], machine, self.states[k], self.rng
            )
            scored, counts = machine.scored(self.states[k]), self.counts[k]
            scored.aim(machine, with_masses=False)
            pulls.append(
                scored.gradient(
                    weights * np.repeat(counts * len(counts), len(weights) // len(counts))
                )
            )
        self.slope[...] = self.cut.rest(flat, self.point, pulls)[1] / self.data[..., 0].size
        if self.centred:
            self._centre()
        return self.slope

    def _centre(self) -> None:
        machine, batch = self._batch(self.rng)
        scored = machine.scored(batch)
        scored.aim(machine, with_masses=False)
        self.centring.observe(machine, scored.statistics())
        fields = {part: self.direct.get(f"{part}_bias", 0.0) for part in machine.parts}
        for name in machine.couplings:
            slope = self.direct[name]
            self.centring.centre(name, slope, fields, np.zeros_like(slope), FLAT.coefficients(1))
        self.latest = machine

    def move(self, step: NDArray, pace: float) -> None:
        self.slope[...] = step
        if self.centred:
            self.centring.restore(self.latest, self.direct)
        self.parameters += self.slope
        self.monitor.moved(self.slope)

    def record(self) -> None:
        rng = np.random.default_rng(self.monitor.update)
        machine, batch = self._batch(np.random.default_rng(0))
        if machine.parameters[next(iter(machine.couplings))].ndim > 2:
            machine, batch = machine.rows(0), batch[:1]
        chains = machine.chains(getattr(self, "watched", batch), rng)
        chains.sweep(50)
        earlier = chains.visible
        chains.sweep(1)
        self.watched = chains.visible
        self.monitor.record(
            np.concatenate([machine.parameters[k].ravel() for k in machine.couplings])
        )
        self.monitor.record_chains(machine, batch, self.watched, earlier)
        if not machine.batch_shape and self.monitor.wants_waypoint():
            self.monitor.add_waypoint(machine)

    def row_variance(self, noise: float) -> float:
        """Return the variance of one row's gradient, taking each parameter for a log-odds."""
        return len(self.parameters) / 16

    def finish(self) -> tuple[EnergyModel, dict, dict]:
        """Return the machine, the continuous variables untransformed, and facts about the data."""
        model, (_, batch) = self.model, self._batch(self.rng)
        variables = [model.values_to_rvs[value] for value in self.values]
        expressions = without_names(model.replace_rvs_by_values(variables), model.value_vars)[0]
        values = PointFunction(expressions, None)(self.point)
        point = {x.name: np.array(value) for x, value in zip(variables, values, strict=True)}
        machine = machines_at(model, self.name, point, ()).snapshot()
        hints = (
            None
            if machine.batch_shape
            else self.monitor.hints(machine, batch, self.watched, self.rng)
        )
        facts = table_facts((~np.isnan(self.data)).sum(-1), self.data.shape[-1])
        return machine.annotated(hints=hints), point, facts | {"method": repr(self.method)}
