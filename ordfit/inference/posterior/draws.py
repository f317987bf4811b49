"""What either sampler returns."""

from dataclasses import dataclass, field

from ordfit.arrays import Floats
from ordfit.likelihood.values import Parameters


@dataclass(frozen=True)
class RunLength:
    chains: int
    draws: int  # per chain
    warmup: int


@dataclass(frozen=True)
class Tuning(RunLength):
    """The settings of one run of NUTS."""

    adapt_delta: float
    max_treedepth: int


@dataclass(frozen=True)
class ModeVisits:
    """One of several modes."""

    mass: float  # its share of the posterior, by Laplace's method
    is_near: Floats  # (draws,): 1 where a draw lies near it, else 0
    coverage: float  # the share of the mode's own mass that counts as near


@dataclass(frozen=True)
class Posterior:
    """Draws in the user's units, and how the sampler fared."""

    parameters: Parameters
    tuning: RunLength  # under NUTS, its whole `Tuning`
    statistics: dict[str, Floats]  # each (chains, draws), under ArviZ's names; NUTS has all of STATISTICS
    boundary_share: float  # of draws that nearly cross two thresholds under cumulative `cs()`; else 0
    log_priors: dict[str, Floats] = field(default_factory=dict)  # by class of parameter, each (draws,)
    modes: tuple[ModeVisits, ...] = ()  # heaviest first; none where only one was found
    pareto_k: float | None = None  # of the importance weights of Metropolis chains' proposals


STATISTICS = ("lp", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging", "energy")
