"""Leave-one-out cross-validation from the posterior draws."""

from dataclasses import dataclass

from ordfit.stats.arrays import Floats


@dataclass(frozen=True)
class PointwiseLoo:
    """For one observation in each cell, each (cells,). A cell's count multiplies its share of a total."""

    elpd: Floats
    p_loo: Floats
    pareto_k: Floats
