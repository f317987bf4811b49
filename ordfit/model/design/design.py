"""A checked model with its observations: what a job stores, and all that a worker needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.table import Table
from ordfit.likelihood.values import Cells
from ordfit.model.design.folds import FoldPlan
from ordfit.model.spec import Model


@dataclass(frozen=True, eq=False)
class Design:
    model: Model
    cells: Cells
    cell_of_row: Ints  # (input rows,); −1 for a row that was dropped or has weight 0
    table: Table  # at the kept rows: the columns that the model uses, and those in `keep`
    dropped: int  # rows with a missing value
    predict: Table | None
    fingerprint: str  # of the kept rows' responses and weights, in order
    sampling_weights: bool = False  # whether the weights look like those, and not like counts
    cross_validation: FoldPlan | None = None

    @property
    def observations(self) -> int:
        return round(float(self.cells.counts.sum()))

    @property
    def cell_of_kept(self) -> Ints:
        """The cell of each row of `table`."""
        return self.cell_of_row[self.cell_of_row >= 0]

    @cached_property
    def row_counts(self) -> Floats:
        """The weight of each row of `table`. A survey's are fractions, which sum to the observations."""
        counts, survey = self.row_observations, self.model.survey
        return counts if survey is None else counts * survey.relative_weights(self.table, counts)

    @property
    def squared_weights(self) -> Floats:
        """Of each row's observations, summed."""
        return self.row_counts**2 / self.row_observations

    @property
    def row_observations(self) -> Floats:
        """How many identical observations each row of `table` stands for."""
        weights = self.model.weights
        return np.ones(len(self.table)) if weights is None else self.table[weights].numbers()
