"""The rows on which misfit is tested, and the columns that are tried on them."""

import numpy as np
from numpy.polynomial.legendre import legvander

from ordfit.analysis.segments import segments
from ordfit.arrays import Floats
from ordfit.likelihood.collapse import rank_rows, representatives, totals
from ordfit.model.design.design import Design
from ordfit.model.frame import Variable

# The degrees of the polynomials that are tried.
_SHAPE_DEGREE = 4  # in a number's rank, added to η
DISPERSION_DEGREE = 2  # in a number's rank, added to log d
PARALLEL_DEGREE = 3  # across the thresholds, which up to five categories is a free slope at each

MOST_LEVELS = 24  # of a factor that are tested: the commonest
MOST_INTERACTION_COLUMNS = 300  # every pair of 25 numbers
_LEAST_WITHIN_SHARE = 0.1  # of a column's variance that lies within groups, for it to be tested there

# These bound the time to a few seconds, and the memory to a few hundred megabytes.
_MOST_DRAWS = 100
_FEWEST_REPLICATES, _MOST_REPLICATES = 400, 1000
_PROBABILITIES = 25_000_000  # categories × directions × rows × draws
_SIMULATED = 8_000_000  # responses
_COLUMN_VALUES = 30_000_000  # rows × coefficients


class CovariatePatterns:
    """The distinct combinations of the predictors, each with its count in every category.

    Where they are too many, a sample that favours large counts and rare levels. It never looks at the
    responses, so the tests keep their level.
    """

    def __init__(self, design: Design, directions: int, random: np.random.Generator) -> None:
        model, table, categories = design.model, design.table, design.model.structure.categories
        row_of_kept, count = rank_rows((table[each.name].values for each in model.variables), len(table))
        sizes, first = totals(row_of_kept, design.row_counts, count), representatives(row_of_kept, count)
        self._levels = {
            each.name: segments(design, each.name).of_row
            for each in model.variables
            if each.kind == "category"
        }
        cost = np.minimum(sizes, categories)
        coefficients = MOST_INTERACTION_COLUMNS + sum(map(_coefficients, model.variables)) + len(model.b)
        coefficients += directions * len(model.structure.sets)
        affordable_rows = _PROBABILITIES // (categories * directions)
        most = min(affordable_rows, _COLUMN_VALUES // coefficients)
        rarity = np.ones(count)
        for level in self._levels.values():
            share = totals(level, design.row_counts, level.max() + 1) / design.observations
            rarity = np.maximum(rarity, 1 / (len(share) * share[level[first]]))
        order = np.argsort(random.exponential(size=count) / (sizes * rarity))[:most]
        chosen = np.sort(order[np.cumsum(cost[order]) <= _SIMULATED // _FEWEST_REPLICATES])

        place = np.full(count, len(chosen))  # one more place takes the rows that are left out
        place[chosen] = np.arange(len(chosen))
        self.of_row = np.where(place < len(chosen), place, -1)[row_of_kept]  # of the design's table
        index = place[row_of_kept] * categories + design.cells.y[design.cell_of_kept]
        counts = totals(index, design.row_counts, (len(chosen) + 1) * categories)
        self.counts = counts.reshape(-1, categories)[:-1].T  # (categories, rows)
        draws, replicates = affordable_rows // len(chosen), _SIMULATED // max(int(cost[chosen].sum()), 1)
        self.affordable_draws = int(np.clip(draws, 2, _MOST_DRAWS))
        self.affordable_replicates = int(np.clip(replicates, _FEWEST_REPLICATES, _MOST_REPLICATES))
        self.predictors = design.cells.predictors[design.cell_of_kept[first[chosen]]]
        self._table, self._kept, self._sizes = table, first[chosen], sizes[chosen]

    def __len__(self) -> int:
        return len(self._kept)

    def basis(self, variable: Variable) -> Floats:
        """(rows, columns), centred: polynomials in a number's rank, or indicators of a factor's levels."""
        if variable.kind == "category":
            level = self._levels[variable.name][self._kept]
            sizes = totals(level, self._sizes, level.max() + 1)
            commonest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes) - 1, MOST_LEVELS)]
            return self.centred((level[:, None] == commonest).astype(float))
        values, value = np.unique(self._table[variable.name].numbers()[self._kept], return_inverse=True)
        mass = totals(value, self._sizes, len(values))
        # Halfway between the rank among the observations and that among the values, so that a tie which
        # holds most of the data, such as zero, does not squeeze the other values together.
        rank = (np.cumsum(mass) - mass / 2) / mass.sum() + (np.arange(len(values)) + 0.5) / len(values) - 1
        return self.centred(legvander(rank, min(len(values) - 1, _SHAPE_DEGREE))[value, 1:])

    def within_groups(self, columns: Floats) -> Floats:
        """Less their means in each level of each grouping, and without those that hardly vary there."""
        left = columns.copy()
        for term in self.predictors.groups:
            sizes = totals(term.level, self._sizes, term.levels)[term.level]
            for column in left.T:
                column -= totals(term.level, self._sizes * column, term.levels)[term.level] / sizes
        return left[:, self._sizes @ left**2 > _LEAST_WITHIN_SHARE * (self._sizes @ columns**2)]

    def centred(self, columns: Floats) -> Floats:
        return columns - self._sizes @ columns / self._sizes.sum()


def _coefficients(variable: Variable) -> int:
    """At most how many the tests of one predictor add."""
    if variable.kind == "category":
        return min(len(variable.levels) - 1, MOST_LEVELS) * (3 + PARALLEL_DEGREE)
    return _SHAPE_DEGREE + 2 * DISPERSION_DEGREE + PARALLEL_DEGREE
