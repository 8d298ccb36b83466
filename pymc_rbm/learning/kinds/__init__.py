"""The kinds of machine that `fit` learns: a file for each family, with its objective."""

from collections.abc import Callable

from pymc_rbm.learning.kinds.boltzmann import Boltzmann, Hebbian
from pymc_rbm.learning.kinds.convolutional import Convolutional
from pymc_rbm.learning.kinds.deep import DeepBelief, DeepBoltzmann
from pymc_rbm.learning.kinds.gated import MeanCovariance, SpikeSlab
from pymc_rbm.learning.kinds.kind import Collaborative, Kind
from pymc_rbm.learning.kinds.temporal import Temporal

KINDS: dict[str, Callable[[], Kind]] = {
    kind.name: kind
    for kind in (
        *(Kind, Collaborative, Boltzmann, Hebbian, DeepBelief, DeepBoltzmann),
        *(SpikeSlab, MeanCovariance, Temporal, Convolutional),
    )
}
