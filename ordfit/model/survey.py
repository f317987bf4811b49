"""A survey's design: which columns describe it, and how many units it sampled in each stratum.

A *unit* is what was sampled first: a cluster, or without clusters a single observation.
"""

from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.data.labels import Label, Lookup
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.likelihood.collapse import rank_rows

_WEIGHT_BITS = 40  # of 53: rescaling disturbs only the rest, and equal weights come out as exactly 1


@dataclass(frozen=True)
class Survey:
    """The strata are those of the whole sample, of which the fitted rows may be a domain."""

    weights: str | None
    strata: str | None
    cluster: str | None
    fpc: str | None
    levels: tuple[Label, ...] = ()  # of `strata`
    sampled: tuple[int, ...] = ()  # the units in each stratum. Without `strata`, there is one stratum
    fractions: tuple[float, ...] = ()  # the share of each stratum's population that they are; 0 without `fpc`
    fitted_strata: int = 0  # those that hold a fitted row
    fitted_units: int = 0

    @property
    def df(self) -> int:
        """The design's degrees of freedom, as Korn and Graubard (1999, §5.2) count them for a domain."""
        return self.fitted_units - self.fitted_strata

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.weights, self.strata, self.cluster, self.fpc) if name is not None]

    def stratum_of(self, table: Table) -> Ints:
        if self.strata is None:
            return np.zeros(len(table), np.int64)
        return RequestTable(table, "").codes(self.strata, Lookup(self.levels))

    def cluster_of(self, table: Table, stratum: Ints) -> tuple[Ints, int]:
        """Each row's cluster, and their number. One label in two strata names two clusters."""
        assert self.cluster is not None
        column = table[self.cluster]
        is_plain = column.labels is None
        ids = (
            column.values
            if is_plain
            else RequestTable(table, "").codes(self.cluster, Lookup(column.levels()))
        )
        return rank_rows([stratum, ids], len(table))

    def has_weight(self, table: Table) -> Mask:
        """The other rows lie outside the domain, but their units stay in the design."""
        return np.ones(len(table), bool) if self.weights is None else table[self.weights].numbers() != 0

    def relative_weights(self, table: Table, counts: Floats) -> Floats:
        """Of one observation in each row. They average 1, so the weights' own scale matters nowhere."""
        if self.weights is not None:
            weights = table[self.weights].numbers()
        elif self.fpc is not None:
            weights = 1 / np.array(self.fractions)[self.stratum_of(table)]
        else:
            return np.ones(len(table))
        weights = weights / weights.max()
        mantissa, exponent = np.frexp(weights * (counts.sum() / (counts * weights).sum()))
        return np.ldexp(np.rint(np.ldexp(mantissa, _WEIGHT_BITS)), exponent - _WEIGHT_BITS)
