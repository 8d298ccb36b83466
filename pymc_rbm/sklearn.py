"""Estimators for scikit-learn's pipelines. They need the extra `sklearn`."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pymc_rbm.kernels.threads import single_threaded_blas, thread_pool
from pymc_rbm.learning import Adam, fit
from pymc_rbm.learning.from_table import TableObjective
from pymc_rbm.learning.objective import updates_for
from pymc_rbm.learning.rounds import Plan
from pymc_rbm.learning.rows import Rows, training_rows
from pymc_rbm.learning.settings import Settings
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.likelihood import classify, log_prob
from pymc_rbm.limits import one_of, whole_number
from pymc_rbm.sampling import gibbs
from pymc_rbm.tables import Table, read_table

_PASSES = 200
_ROUNDING = 1e-6  # by which a scaler may overshoot
_UPDATES_TO_HALF_THE_RATE = 200


def _trimmed(X: Any, kind: str) -> Any:
    low, high = X.min(), X.max()
    if kind != "bernoulli" or not 0 < max(-float(low), high - 1.0) <= _ROUNDING:
        return X
    return X.maximum(0).minimum(1) if sparse.issparse(X) else X.clip(0, 1)


class _RBM(BaseEstimator):
    """What the two estimators share."""

    machine_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _kind(self, X: Any) -> str:
        one_of("visible", self.visible, ("auto", "bernoulli", "gaussian"))
        return (
            self.visible
            if self.visible != "auto"
            else "bernoulli"
            if self._holds_chances(X)
            else "gaussian"
        )

    def _holds_chances(self, X: Any) -> bool:
        return bool(X.min() >= -_ROUNDING and X.max() <= 1 + _ROUNDING)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _learn(self, X: Any, **options: Any) -> None:
        n_rows, size = X.shape[0], whole_number("batch_size", self.batch_size)
        if self.n_iter is None:
            updates = min(_PASSES * math.ceil(n_rows / size), updates_for(n_rows))
        else:
            updates = whole_number("n_iter", self.n_iter) * math.ceil(n_rows / size)
        kind = self._kind(X)
        self.fit_ = fit(
            _trimmed(X, kind),
            whole_number("n_components", self.n_components),
            visible=kind,
            optimizer=Adam(self.learning_rate),
            updates=updates,
            batch_size=size,
            weight_decay=self.weight_decay,
            sparsity=self.sparsity,
            random_seed=self._rng(),
            progressbar=bool(self.verbose),
            **options,
        )
        self.machine_ = self.fit_.machine

    def _table(self, X: Any) -> Table:
        # A scaler puts new rows a little outside [0, 1], and the formulas take them as they are.
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype="numeric", reset=False)
        columns = self.machine_.columns.select(range(X.shape[1]))
        values = sparse.csr_array(X) if sparse.issparse(X) else X
        return Table(values, columns, X.shape[:1], np.full(X.shape[0], X.shape[1]))


class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _RBM):
    """Features from an RBM's hidden units. It takes the place of scikit-learn's `BernoulliRBM`.

    Parameters
    ----------
    n_components : int
        The number of hidden units.
    learning_rate : float, optional
        Adam's first rate. By default it suits the machine's size.
    batch_size : int
    n_iter : int, optional
        Passes over the rows. By default 200, or as many updates as `pymc_rbm.fit` makes if fewer.
    visible : {"auto", "bernoulli", "gaussian"}
        "auto" takes values in [0, 1] as probabilities, and any others as measurements.
    weight_decay, sparsity : float, optional
        As in `pymc_rbm.fit`.
    verbose : int
    random_state : int or RandomState, optional

    Attributes
    ----------
    machine_ : Machine
    fit_ : Fit
        After `fit`, for `pymc_rbm.diagnose`.

    Examples
    --------
    >>> import numpy as np
    >>> from pymc_rbm.sklearn import RBMTransformer
    >>> RBMTransformer(2, random_state=0).fit_transform(np.eye(4)).shape
    (4, 2)
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | None = None,
        batch_size: int = 128,
        n_iter: int | None = None,
        visible: str = "auto",
        weight_decay: float | None = None,
        sparsity: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.learning_rate, self.batch_size = (
            n_components,
            learning_rate,
            batch_size,
        )
        self.n_iter, self.visible, self.weight_decay, self.sparsity = (
            n_iter,
            visible,
            weight_decay,
            sparsity,
        )
        self.verbose, self.random_state = verbose, random_state

    def __getstate__(self) -> dict[str, Any]:
        # The learner holds the last rows. Without it, partial_fit goes on from the machine.
        return {name: value for name, value in super().__getstate__().items() if name != "_learner"}

    @property
    def components_(self) -> NDArray:
        """The weights, as (hidden, visible)."""
        return self.machine_.W.T

    @property
    def intercept_hidden_(self) -> NDArray:
        """The hidden biases."""
        return self.machine_.hidden.bias

    @property
    def intercept_visible_(self) -> NDArray:
        """The visible biases."""
        return self.machine_.visible.bias

    @property
    def _n_features_out(self) -> int:
        return self.machine_.hidden.n_units

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn a new machine."""
        self._learn(X := validate_data(self, X, accept_sparse="csr", dtype="numeric"))
        self.__dict__.pop("_learner", None)
        self.n_samples_seen_, self.n_updates_ = X.shape[0], int(self.fit_.idata.attrs["updates"])
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one pass over some rows, at a rate that falls with the updates so far."""
        first = not hasattr(self, "machine_")
        X = validate_data(self, X, accept_sparse="csr", dtype="numeric", reset=first)
        if not hasattr(self, "_learner"):
            settings = Settings(
                self.n_components,
                None,
                None,
                self.batch_size,
                self.weight_decay,
                sparsity=self.sparsity,
            )
            kind = self._kind(X) if first else self.machine_.visible.kind
            rows = training_rows(_trimmed(X, kind), kind)
            task = TableTask({"train": rows}, settings, TableObjective, steers=False)
            objective = task.objective(Plan(), 0, self._rng())
            if first:
                self.n_samples_seen_ = self.n_updates_ = 0
            else:
                objective.resume(self.machine_)
            self._learner = objective, Adam().start(objective)
        objective, memory = self._learner
        table = read_table(
            _trimmed(X, objective.columns.kinds[0]), replace(objective.columns, fractions=True)
        )
        self.n_samples_seen_ += len(table)
        objective.feed(Rows(table), self.n_samples_seen_)
        with thread_pool(), single_threaded_blas():
            for _ in range(math.ceil(len(table) / self.batch_size)):
                pace = 1 / (1 + self.n_updates_ / _UPDATES_TO_HALF_THE_RATE)
                slope = objective.gradient()
                objective.move(Adam(self.learning_rate).step(memory, slope, pace, objective), pace)
                self.n_updates_ += 1
        self.machine_ = objective.machine()
        self.__dict__.pop("fit_", None)
        return self

    def transform(self, X: Any) -> NDArray:
        """Return each hidden unit's chance of being on."""
        table = self._table(X)
        return self.machine_.hidden_mean(table)

    def _states(self, X: Any) -> Table:
        table = self._table(X)
        return (
            replace(table, values=table.values > 0.5)
            if self.machine_.visible.kind == "bernoulli"
            else table
        )

    def score_samples(self, X: Any) -> NDArray:
        """Return each row's exact pseudo-log-likelihood, with probabilities rounded.

        For the likelihood itself, call `pymc_rbm.log_prob` on `machine_`.
        """
        table = self._states(X)
        return log_prob(self.machine_, table, method="pseudo")

    def gibbs(self, v: Any) -> NDArray:
        """Return the visible states after one Gibbs sweep."""
        table = self._states(v)
        self._gibbs_rng = getattr(self, "_gibbs_rng", None) or self._rng()
        return gibbs(self.machine_, table, random_seed=self._gibbs_rng)


class RBMClassifier(ClassifierMixin, _RBM):
    """The classification RBM of Larochelle and Bengio (2008), with exact class probabilities.

    Parameters
    ----------
    n_components : int
    training : {"hybrid", "discriminative", "generative"}
        As in `pymc_rbm.fit`.
    unlabelled : optional
        The value in `y` that marks a row with no label, such as -1.
    learning_rate, batch_size, n_iter, visible, weight_decay, sparsity, verbose, random_state
        As in `RBMTransformer`, but "auto" also needs half of all values to be 0 or 1 before it
        takes them as probabilities.

    Attributes
    ----------
    classes_ : array
    machine_ : Machine
    fit_ : Fit

    Examples
    --------
    >>> from pymc_rbm.sklearn import RBMClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 50, ["same", "odd", "odd", "same"] * 50
    >>> RBMClassifier(8, random_state=0).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        n_components: int = 64,
        *,
        training: str = "hybrid",
        unlabelled: Any = None,
        learning_rate: float | None = None,
        batch_size: int = 128,
        n_iter: int | None = None,
        visible: str = "auto",
        weight_decay: float | None = None,
        sparsity: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.learning_rate, self.batch_size = (
            n_components,
            learning_rate,
            batch_size,
        )
        self.n_iter, self.visible, self.weight_decay, self.sparsity = (
            n_iter,
            visible,
            weight_decay,
            sparsity,
        )
        self.verbose, self.random_state, self.training, self.unlabelled = (
            verbose,
            random_state,
            training,
            unlabelled,
        )

    def _holds_chances(self, X: Any) -> bool:
        # Drawing bits from a few rescaled measurements would bury what tells the classes apart.
        between = (X > _ROUNDING).sum() - (X > 1 - _ROUNDING).sum()
        return super()._holds_chances(X) and bool(between <= np.prod(X.shape) / 2)

    def fit(self, X: Any, y: Any) -> Self:
        """Learn a machine of the rows and their labels."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype="numeric")
        labelled, codes = y != self.unlabelled, np.full(len(y), np.nan)
        check_classification_targets(y[labelled])
        self.classes_, codes[labelled] = np.unique(y[labelled], return_inverse=True)
        self._learn(X, target=codes, training=self.training)
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Return each class's probability."""
        table = self._table(X)
        return classify(
            self.machine_, table.with_column(self.machine_.columns, np.full(len(table), np.nan))
        )

    def predict(self, X: Any) -> NDArray:
        """Return the likeliest class."""
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(1)]
