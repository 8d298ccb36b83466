"""The step method for the parameters of an RBM whose log Z cannot be enumerated."""

import copy
import inspect
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph import Variable
from rich.progress import TextColumn
from rich.table import Column

from pymc_rbm.distributions.normaliser import REMEDY, IntractableError
from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.limits import MAX_CELLS, positive, refuse_past, whole_number
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.particles import POPULATIONS, Particles
from pymc_rbm.steps.cut import CutModel
from pymc_rbm.steps.graph import Point, machine_parents
from pymc_rbm.steps.hmc_tuning import Tuning

# Shares of the particles' effective size. Below the second, the estimate of log Z is too low and
# the chain would run away.
_REFRESH_BELOW, _STOP_BELOW = 0.8, 0.3
_MOST_REFRESHES = 4
_FIRST_PER_ROW, _FEWEST = 8, 1024
_MOST_SURPLUS = 10  # times the particles that would do if they were independent
_DIVERGENCE = 1000.0


class _Place(NamedTuple):
    position: NDArray
    machines: list[EnergyModel]
    logp: float
    gradient: NDArray
    share: float


class ParticleHMC(BlockedStep):
    """Hamiltonian Monte Carlo in which weighted particles stand in for log Z. It is approximate.

    Noise in the particles widens the posterior, by a factor of up to ``sqrt(1 + 3 * noise)`` in
    standard deviation. Warm-up adds particles until the noise is near `target_noise`, and adapts
    the step, the metric and the trajectory's length.

    Parameters
    ----------
    vars : list of variables, optional
        By default, every continuous variable on which an RBM's parameters depend.
    target_noise : float
        Rows of data for each effective particle. The default allows 6% at most.
    particles : int, optional
        A fixed number of particles for each machine, in place of the adapted one.
    target_accept : float
    model, initial_point, compile_kwargs, rng, blocked
        As for any step method.

    Notes
    -----
    Its statistics are `particle_noise`, `n_particles`, `particle_refreshes` (within a trajectory),
    `particle_stopped` (by a step that outran the particles), `particle_acceptance`,
    `particle_step_size`, `particle_steps` and `diverging`.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> with pm.Model():
    ...     b = pm.Normal("b", shape=3)
    ...     v = pr.RBM("v", W=np.ones((3, 2)), b=b, c=-np.ones(2), observed=np.eye(3))
    ...     idata = pm.sample(100, tune=100, chains=1, step=pr.ParticleHMC(), progressbar=False)
    >>> bool(idata.sample_stats["particle_noise"].mean() < 0.1)
    True
    """

    name = "particle_hmc"
    default_blocked = True
    stats_dtypes_shapes: dict = {  # noqa: RUF012
        "particle_noise": (float, []),
        "n_particles": (int, []),
        "particle_refreshes": (int, []),
        "particle_stopped": (bool, []),
        "diverging": (bool, []),
        "particle_acceptance": (float, []),
        "particle_step_size": (float, []),
        "particle_steps": (int, []),
    }
    _state_class: ClassVar = StepMethodState

    def __new__(cls, vars: Any = None, **kwargs: Any) -> Any:
        """Make one step for all the variables."""
        vars = machine_parents(pm.modelcontext(kwargs.get("model"))) if vars is None else vars
        return super().__new__(cls, vars, **kwargs | {"blocked": True})

    def __init__(
        self,
        vars: Any = None,
        *,
        target_noise: float = 0.04,
        particles: int | None = None,
        target_accept: float = 0.8,
        model: pm.Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        self.vars = get_value_vars_from_user_vars(
            machine_parents(model) if vars is None else vars, model
        )
        if discrete := [x.name for x in self.vars if not x.dtype.startswith("float")]:
            raise ValueError(
                f"ParticleHMC moves continuous variables, and {discrete[0]} is discrete."
            )
        self.target_noise, self.target_accept = (
            positive("target_noise", target_noise),
            target_accept,
        )
        self.n_particles = None if particles is None else whole_number("particles", particles)
        point = initial_point or model.initial_point()
        self.cut = CutModel(
            model, self.vars, point, jacobian=True, everything=True, compile_kwargs=compile_kwargs
        )
        self.setup_chain(get_random_generator(rng), 1000, 0)

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim the continuous variables that a log Z without a gradient depends on."""
        model = pm.Model.get_context(error_if_none=False)
        if has_grad or not var.dtype.startswith("float"):
            return Competence.INCOMPATIBLE
        if model is not None and var in model.free_RVs:
            claimed = var in machine_parents(model, intractable=True)
        else:
            claimed = getattr(var.tag, "moves_intractable_log_z", False)
        if claimed and _other_nuts_was_asked_for():
            raise IntractableError(REMEDY)
        return Competence.IDEAL if claimed else Competence.INCOMPATIBLE

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain."""
        super().setup_chain(rng, tune, draws)
        self.n_tune, self.tune = tune, tune > 0
        self.tuning: Tuning | None = None

    def stop_tuning(self) -> None:
        """Fix the step size."""
        if self.tuning is not None and self.tune:
            self.tuning.finish()
        self.tune = False

    def _size(self, machine: EnergyModel, counts: NDArray, per_row: float) -> int:
        wanted = self.n_particles or max(per_row * counts.sum(), _FEWEST)
        refuse_past(
            MAX_CELLS / 2, wanted * machine.width, "cells", f"Keeping {wanted:.0f} particles"
        )
        return int(np.ceil(wanted / len(counts) / POPULATIONS))

    def _begin(self, position: NDArray, point: Point) -> NDArray:
        machines = self.cut.machines(position, point)
        if any(
            not machine.parameters[name].any() for machine in machines for name in machine.couplings
        ):
            position = position + self.rng.uniform(-0.2, 0.2, position.shape)  # W = 0 is a saddle
            machines = self.cut.machines(position, point)
        self.tuning = Tuning(len(position), self.n_tune, self.target_accept)
        self.per_row = np.full(
            len(machines), _FIRST_PER_ROW if self.n_tune >= 100 else 1.3 / self.target_noise, float
        )
        self.noises = np.zeros((len(machines), 2))
        self.particles = [
            Particles(machine, counts, self._size(machine, counts, per_row), self.rng)
            for machine, counts, per_row in zip(
                machines, self.cut.counts(position, point), self.per_row, strict=True
            )
        ]
        if not np.isfinite(self._look(position, point).logp):
            raise pm.exceptions.SamplingError(
                "The model's logp is not finite at the start. Check initvals, and the data."
            )
        return position

    def _look(self, position: NDArray, point: Point) -> _Place:
        machines = self.cut.machines(position, point)
        with np.errstate(all="ignore"):
            looks = [
                cloud.look(machine) for cloud, machine in zip(self.particles, machines, strict=True)
            ]
        rest, gradient = self.cut.rest(position, point, [pull for _, pull in looks])
        share = min((cloud.share for cloud in self.particles), default=1.0)
        return _Place(
            position, machines, rest - sum(change for change, _ in looks), gradient, share
        )

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Run one trajectory, and renew the particles."""
        with single_threaded_blas():
            position = self.cut.flatten(point)
            if self.tuning is None:
                position = self._begin(position, point)
            start, before = (
                self._look(position, point),
                [copy.copy(cloud) for cloud in self.particles],
            )
            place, stats = self._trajectory(start, point)
            if self.rng.random() >= stats["particle_acceptance"]:
                place, self.particles = start, before
            if self.tune:
                self._adapt(place, stats["particle_acceptance"])
            self._refresh(place)
        stats["particle_noise"] = float(self._noise_ratios().max(initial=0))
        stats["n_particles"] = sum(cloud.weights.size for cloud in self.particles)
        return point | self.cut.unflatten(place.position), [stats]

    def _trajectory(self, place: _Place, point: Point) -> tuple[_Place, dict[str, Any]]:
        assert self.tuning is not None
        metric, size = self.tuning.metric, self.tuning.step_size
        momentum = self.rng.standard_normal(len(place.position))
        energy, travelled = momentum @ momentum / 2 - place.logp, np.zeros_like(momentum)
        force, error, refreshes, self.gradients = metric.pull(place.gradient), 0.0, 0, []
        stopped = diverging = False
        for _ in range(int(np.ceil(self.tuning.steps * self.rng.uniform(0.5, 1)))):
            if place.share < _REFRESH_BELOW:
                # The path goes on with new particles. Only errors within each stretch count.
                self._measure_noise()
                self._refresh(place)
                renewed, refreshes = self._look(place.position, point), refreshes + 1
                place, energy = renewed, energy + place.logp - renewed.logp
                force = metric.pull(place.gradient)
            half = momentum + size / 2 * force
            place = self._look(place.position + size * metric.push(half), point)
            force = metric.pull(place.gradient)
            momentum, travelled = half + size / 2 * force, travelled + half
            error = momentum @ momentum / 2 - place.logp - energy
            diverging = not error < _DIVERGENCE
            stopped = not diverging and place.share < _STOP_BELOW
            if diverging or stopped:
                break
            self.gradients.append(place.gradient)
        else:
            self._measure_noise()
        self.too_long = refreshes > _MOST_REFRESHES or travelled @ momentum < 0
        return place, {
            "particle_acceptance": 0.0 if diverging or stopped else float(np.exp(min(-error, 0))),
            "particle_refreshes": refreshes,
            "particle_stopped": stopped,
            "diverging": diverging,
            "particle_step_size": size,
            "particle_steps": len(self.gradients),
        }

    def _refresh(self, place: _Place) -> None:
        for cloud, machine, per_row in zip(
            self.particles, place.machines, self.per_row, strict=True
        ):
            cloud.refresh(machine, self._size(machine, cloud.counts, per_row))

    def _measure_noise(self) -> None:
        latest = np.reshape([cloud.noise() for cloud in self.particles], (-1, 2))
        self.noises += 0.03 * (latest - self.noises)

    def _noise_ratios(self) -> NDArray:
        return self.noises[:, 0] / (self.noises[:, 1] + 1e-300)

    def _adapt(self, place: _Place, acceptance: float) -> None:
        assert self.tuning is not None
        window_ended = self.tuning.update(place.position, self.gradients, acceptance, self.too_long)
        if window_ended and self.tuning.done > 0.3 * self.n_tune:
            held = [cloud.weights.size / cloud.counts.sum() for cloud in self.particles]
            wanted = held * np.clip(self._noise_ratios() / self.target_noise, 0.5, 4)
            self.per_row = np.clip(wanted, 1, _MOST_SURPLUS / self.target_noise)

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list, dict[str, list]]:
        columns = [
            TextColumn("{task.fields[n_particles]}", table_column=Column("Particles", ratio=1)),
            TextColumn("{task.fields[particle_noise]:0.3f}", table_column=Column("Noise", ratio=1)),
        ]
        return columns, {"n_particles": [0] * n_chains, "particle_noise": [0.0] * n_chains}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple:
        return (lambda stats: {name: stats[name] for name in ("n_particles", "particle_noise")},)


def _other_nuts_was_asked_for() -> bool:
    # pm.sample is about to refuse that itself, but in words that do not name the remedy.
    frame = inspect.currentframe()
    while frame is not None and "nuts_sampler" not in frame.f_code.co_varnames:
        frame = frame.f_back
    return (
        frame is not None
        and frame.f_code is pm.sample.__code__
        and frame.f_locals["nuts_sampler"] not in (None, "pymc")
    )
