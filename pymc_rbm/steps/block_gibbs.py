"""The step method for an RBM variable."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph import Variable
from rich.progress import TextColumn
from rich.table import Column

from pymc_rbm.limits import whole_number
from pymc_rbm.machines import EnergyModel
from pymc_rbm.machines.gated.model import GatedModel
from pymc_rbm.sampling.sweeps import dispersed_starts
from pymc_rbm.steps.children import Children
from pymc_rbm.steps.graph import Point, data_digest, is_rbm, is_smooth_parent
from pymc_rbm.steps.latent import Latent
from pymc_rbm.steps.moves import Blocks, Scanner, redraw_cells
from pymc_rbm.steps.pacing import Pace
from pymc_rbm.steps.reservoir import Reservoir
from pymc_rbm.steps.scout import Scout

_DISTINCT_STARTS = 16
_SCANS_TO_BECOME_POSSIBLE = 200


class BlockGibbs(BlockedStep):
    """Block Gibbs sampling of an RBM variable, or of its missing cells.

    It is exact whatever depends on the variable. Terms that factorise unit by unit join the
    sweep for free. Otherwise it updates a column of all rows at a time or, if rows are tied
    together, single cells. Unless given `initvals`, chains start far apart.

    Parameters
    ----------
    vars : variable or list of variables, optional
        By default, all the model's unobserved RBM variables.
    sweeps : int, optional
        Sweeps for each draw. By default warm-up finds the number with the best ESS per second.
    tempering : bool
        Whether to add parallel tempering, for machines with modes that Gibbs cannot leave.
    model, initial_point, compile_kwargs, rng, blocked
        As for any step method.

    Attributes
    ----------
    route : str
        "blocks", "columns" or "sites": the update that the model allows.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> with pm.Model():
    ...     v = pr.RBM("v", W=np.ones((3, 2)), b=-np.ones(3), c=-np.ones(2))
    ...     idata = pm.sample(block_gibbs={"sweeps": 5}, cores=1, progressbar=False, random_seed=1)
    >>> int(idata.sample_stats["sweeps"].max())
    5
    """

    name = "block_gibbs"
    default_blocked = False
    stats_dtypes_shapes: dict = {  # noqa: RUF012
        "flip_rate": (float, []),
        "sweeps": (int, []),
        "scout_gap": (float, []),
    }
    _state_class: ClassVar = StepMethodState

    def __new__(cls, vars: Any = None, **kwargs: Any) -> Any:
        """Make one step for each variable."""
        model = pm.modelcontext(kwargs.get("model"))
        vars = [x for x in model.free_RVs if is_rbm(x)] if vars is None else vars
        return super().__new__(cls, vars, **kwargs | {"blocked": False})

    def __init__(
        self,
        vars: Any = None,
        *,
        sweeps: int | None = None,
        tempering: bool = False,
        model: pm.Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = False,
    ) -> None:
        self.model = model = pm.modelcontext(model)
        vars = [x for x in model.free_RVs if is_rbm(x)] if vars is None else vars
        self.vars = get_value_vars_from_user_vars(vars, model)
        if not is_rbm(model.values_to_rvs[self.vars[0]]):
            raise ValueError(
                f"BlockGibbs samples RBM variables, and {self.vars[0].name} is not one."
            )
        self.sweeps = None if sweeps is None else whole_number("sweeps", sweeps)
        self.tempering, self.compile_kwargs = tempering, compile_kwargs
        if tempering:
            self.stats_dtypes_shapes = self.stats_dtypes_shapes | {
                "swap_rate": (float, []),
                "round_trips": (int, []),
            }
            self.stats_dtypes = [
                {name: kind for name, (kind, _) in self.stats_dtypes_shapes.items()}
            ]
        self._analyse(initial_point or model.initial_point())
        self.setup_chain(get_random_generator(rng), 0, 0)

    def _analyse(self, point: Point) -> None:
        self.latent = Latent(self.vars[0], self.model, point, self.compile_kwargs)
        machine = self.latent.machine(point)
        if self.tempering and not isinstance(machine, EnergyModel):
            raise machine.lacks("use tempering=True")
        self.children = Children(
            self.latent, machine.visible.n_levels, self.model, point, self.compile_kwargs
        )
        if self.children.route != "blocks" and isinstance(machine, GatedModel):
            raise machine.lacks(
                "use BlockGibbs when other variables depend on it. Leave it to NUTS"
            )
        self.route, self.analysed_for = self.children.route, data_digest(self.model)
        self.fixed = self.latent.parameters.fixed and getattr(self.children.by_cell, "fixed", True)

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        """Claim RBM variables, but for Gaussian ones with children, which NUTS follows better."""
        claimed = is_rbm(var) and not is_smooth_parent(
            var, pm.Model.get_context(error_if_none=False)
        )
        return Competence.IDEAL if claimed else Competence.INCOMPATIBLE

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain."""
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0  # inside a compound step, PyMC would leave it off after one chain
        self.blocks: Blocks | None = None
        self.scout: Scout | None = None
        self.n_tune, self.scout_gap = tune, np.nan

    def _conditional(self, point: Point) -> Any:
        prior = self.prior if self.latent.parameters.fixed else self.latent.machine(point)
        if self.children.by_cell is None:
            return prior
        return prior.tilted(self.children.tilt(point, prior.visible))

    def _begin(self, point: Point) -> NDArray:
        if data_digest(self.model) != self.analysed_for:
            self._analyse(point)
        latent = self.latent
        self.prior, states = latent.machine(point).snapshot(), latent.to_states(point[latent.name])
        self.machine = self._conditional(point)
        self.free = np.ones(states.shape, bool) if latent.clamped is None else ~latent.clamped
        layer = self.prior.visible
        if not (possible := layer.contains(states)).all():
            raise ValueError(
                f"{latent.name} holds {states[~possible][0]}, which its units cannot take. "
                "Check its initvals."
            )
        if ((states == layer.support_point()) | ~self.free).all():
            states, self.scout_gap = self._dispersed(states, 0), 0.0
        elif self.route == "blocks" and not self.tempering:
            self.scout = Scout(self._dispersed(states, 0), self.n_tune)
        # A scan moves the visible units itself, and needs only the hidden ones redrawn.
        clamped = latent.clamped if self.route == "blocks" else np.ones(states.shape, bool)
        self.blocks = Blocks(self.machine, states, clamped, self.rng)
        self.pace = Pace(states.shape, self.prior.sweep_cost, alone=len(point) == 1)
        if self.route != "blocks":
            self.scanner = Scanner(self.free, self.rng)
            states = self._made_possible(point, states)
        if self.tempering:
            self.reservoir = Reservoir(self.machine, states, latent.clamped, self.rng)
        return states

    def _dispersed(self, states: NDArray, attempt: int) -> NDArray:
        # PyMC does not tell a step its chain's number, but spawns the chains' generators in order.
        chain = sum(getattr(self.rng.bit_generator.seed_seq, "spawn_key", ()))
        starts = dispersed_starts(self.prior.rows(0), _DISTINCT_STARTS, self.rng)
        shift = 2 * np.arange(len(states)) if attempt == 0 else np.full(len(states), attempt)
        starts = np.where(self.free, starts[(chain + shift) % _DISTINCT_STARTS], states)
        if self.prior.visible.kernel == "counts":  # a sweep gives each row its own length
            return Blocks(self.prior, starts, None, self.rng).sweep(starts, 1)
        return starts

    def _made_possible(self, point: Point, states: NDArray) -> NDArray:
        for attempt in range(_SCANS_TO_BECOME_POSSIBLE):
            possible = np.isfinite(self.children.group_logps(point, states))[:, None]
            if possible.all():
                return states
            if attempt % 4 == 3:
                states = np.where(possible, states, self._dispersed(states, 1 + attempt // 4))
            states = self._scan(point, states)
        raise pm.exceptions.SamplingError(
            f"No value of {self.latent.name} was found that the model gives any probability to. "
            "Check what depends on it, or pass a possible value in initvals."
        )

    def _scan(self, point: Point, states: NDArray) -> NDArray:
        assert self.blocks is not None
        self.blocks.sweep(states, 1)
        field = self.machine.visible_field(self.blocks.gather("hidden"))

        def group_logps(states: NDArray) -> NDArray:
            others = self.children.group_logps(point, states)
            return others + self.machine.lateral(states).reshape(len(others), -1).sum(1)

        if (layer := self.machine.emitting).kernel == "binary":
            return self.scanner.scan(states, layer.bias + field, group_logps)
        offers, whole_rows = layer.draw(field, self.rng), layer.kernel == "counts"
        return redraw_cells(states, offers, self.free, group_logps, self.rng, whole_rows)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Redraw the variable."""
        if self.blocks is None:
            before = self._begin(point)
        else:
            before = self.latent.to_states(point[self.latent.name])
            if not self.fixed:
                self.machine = self._conditional(point)
                self.blocks.retarget(self.machine)
        assert self.blocks is not None
        if self.route == "blocks":
            sweeps = self.sweeps or self.pace.sweeps
            states = self.blocks.sweep(before, sweeps)
            if self.scout and self.tune:
                self.scout.states = self.blocks.sweep(self.scout.states, sweeps)
                self.scout.compare(states)
            elif self.scout:
                self.scout_gap, self.scout = self.scout.gap(), None
        else:
            states, sweeps = before, self.sweeps or 1
            for _ in range(sweeps):
                states = self._scan(point, states)
        stats: dict[str, Any] = {"sweeps": sweeps, "scout_gap": self.scout_gap}
        if self.tempering:
            states = self._temper(point, states, stats)
        elif self.tune and self.sweeps is None:
            self.pace.observe(states)
        stats["flip_rate"] = np.count_nonzero(states != before) / self.latent.cells.size
        return point | {self.latent.name: self.latent.to_value(states)}, [stats]

    def _temper(self, point: Point, states: NDArray, stats: dict[str, Any]) -> NDArray:
        if self.tune:
            self.reservoir.tune(self.machine, self.n_tune)
        ladders, trips = self.reservoir.ladders, self.reservoir.ladders.round_trips
        coupled = None if self.route == "blocks" else partial(self.children.group_logps, point)
        states = self.reservoir.exchange(self.machine, states, coupled)
        stats.update(swap_rate=ladders.swap_rates.min(), round_trips=ladders.round_trips - trips)
        return states

    @staticmethod
    def _progressbar_config(n_chains: int = 1) -> tuple[list, dict[str, list]]:
        columns = [
            TextColumn("{task.fields[flip_rate]:0.3f}", table_column=Column("Flip rate", ratio=1)),
            TextColumn("{task.fields[sweeps]}", table_column=Column("Sweeps", ratio=1)),
        ]
        return columns, {"flip_rate": [0.0] * n_chains, "sweeps": [0] * n_chains}

    @staticmethod
    def _make_progressbar_update_functions() -> tuple:
        return (lambda stats: {name: stats[name] for name in ("flip_rate", "sweeps")},)
