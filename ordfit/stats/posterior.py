"""What the sampler returns."""

from dataclasses import dataclass

from ordfit.stats.arrays import Floats, Parameters


@dataclass(frozen=True)
class Tuning:
    """The settings of one run of the sampler."""

    chains: int
    draws: int  # per chain
    warmup: int
    adapt_delta: float
    max_treedepth: int


@dataclass(frozen=True)
class Posterior:
    """Draws in the user's units, and how the sampler fared."""

    parameters: Parameters
    tuning: Tuning
    statistics: dict[str, Floats]  # each (chains, draws), under ArviZ's names: see STATISTICS
    boundary_share: float  # of draws that nearly cross two thresholds under cumulative `cs()`; else 0


STATISTICS = ("lp", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging", "energy")
