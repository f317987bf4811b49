"""The directions in which a likelihood rises for ever, found exactly by linear programming.

Along such a *direction of recession* no margin falls, and some rise. The supremum is then the maximum of the
*limiting model*, in which those margins are infinite and the others hold the estimate (Geyer 2009, Likelihood
inference in exponential families and directions of recession). The directions depend on the data alone, so
they are sought under the logit link. Newton's method shows which margins may be infinite, which keeps the
program small.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.inference.ml.limit import Recession
from ordfit.inference.ml.margins import distances_by_set, margins_of, towards_own
from ordfit.inference.ml.maximum import Maximum, local_maximum
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.ordering import can_cross
from ordfit.inference.optimiser import NEGLIGIBLE
from ordfit.likelihood.coordinates import pack, unpack

# Newton's method ends once the infinite margins have under e⁻⁹ left to give, so none is then below this.
_MAY_BE_INFINITE = 8.0
_CELLS_PER_PARAMETER = 20  # in a first sample, which rules out most directions
_SURELY_MOVES = 1e-4  # the root mean square of the margins along a direction of length 1, in that sample
_ROUNDING = 1e-8  # and the same for all the cells
_POSITIVE = 1e-6  # ten times the tolerance of HiGHS
_ROWS_AT_ONCE = 1000  # that join a linear program
_HELD_VALUES = 2**21
# A margin at which a cell is certain: to the last digit in an exponential tail, and to 3 × 10⁻⁷ in Cauchy's.
_REACH, _CAUCHY_REACH = 1e3, 1e6


@dataclass(frozen=True)
class _Moves:
    """How some cells' margins change along each of some directions. Each array is (margins, directions)."""

    finite: Floats  # those that are surely finite
    open: Floats  # the others
    gaps: Floats  # between thresholds that cs() must keep in order
    sides: Floats  # what else must not fall, for the link's limit to be that of the logit


@dataclass(frozen=True)
class _Problem:
    size: int  # of a direction
    cells: int
    values_each: int  # for one cell and one direction
    moves: Callable[[Floats, Ints], Iterator[_Moves]]  # from directions (size, directions) and cells
    to_theta: Callable[[Floats], Floats]  # from (size, directions) to (directions, theta)

    def every_move(self, directions: Floats, stride: int = 1) -> Iterator[_Moves]:
        cells = np.arange(0, self.cells, stride)
        parts = chunks(len(cells), self.values_each * directions.shape[1], _HELD_VALUES)
        return (one for some in parts for one in self.moves(directions, cells[some]))


def recession_of(objective: Objective) -> Recession | None:
    """None if there is no such direction, or if one makes every cell certain. Random effects are ignored."""
    structure, plain = objective.structure, objective.without_disc().raw_cells
    cells = replace(plain, predictors=replace(plain.predictors, offset=np.zeros(len(plain)), groups=()))
    logit = local_maximum(Objective.of(replace(structure, link="logit"), cells, objective.map))
    if logit.result.converged or not -np.inf < logit.result.value < -NEGLIGIBLE * objective.usual_count:
        return None
    problem = _of_values(logit) if logit.objective.concentrated else _of_categories(logit, structure.link)
    flat = np.eye(problem.size)
    for stride, least in (
        (1 + problem.cells // (_CELLS_PER_PARAMETER * problem.size), _SURELY_MOVES),
        (1, _ROUNDING),
    ):
        flat = flat @ _null_space(
            (one.finite for one in problem.every_move(flat, stride)), flat.shape[1], least
        )
        if not flat.shape[1]:
            return None
    if (cone := _cone(list(map(_without_finite, problem.every_move(flat))))) is None:
        return None
    within, faces, inside = cone
    scaled = logit.objective.scaled(problem.to_theta(flat @ within))
    reach = (_REACH if family_of(structure).link.is_log_concave else _CAUCHY_REACH) + np.ptp(
        plain.predictors.offset
    )
    return Recession.of(logit.objective.scaling, scaled, faces, inside, float(reach))


def _of_categories(logit: Maximum, link: str) -> _Problem:
    objective = logit.objective
    structure, family = objective.structure, family_of(objective.structure)
    adds_log_odds = not (family.has_ordered_thresholds or family.is_sequential)

    def moves(directions: Floats, rows: Ints) -> Iterator[_Moves]:
        cells, count = objective.cells[rows], directions.shape[1]
        points = unpack(structure, np.vstack([directions.T, logit.result.theta]), cells.predictors)
        for one, own, distances in distances_by_set(structure, points, cells.predictors):
            y, u = one.place[cells.y[own]], distances[..., :count]
            found = margins_of(structure, distances, y)
            is_open = _is_open(found[..., count], cells.counts[own])
            gaps = np.diff(u, axis=0) if can_cross(objective) else u[:0]
            sides = towards_own(u, y) if adds_log_odds and link != "logit" else u[:0]
            others = (values.reshape(-1, count) for values in (gaps, sides))
            yield _Moves(found[~is_open, :count], found[is_open, :count], *others)

    return _Problem(objective.layout.size, len(objective.cells), structure.categories, moves, np.transpose)


def _of_values(logit: Maximum) -> _Problem:
    """Of a continuous response. A cell with two finite margins makes its two thresholds move as one."""
    objective, theta = logit.objective, logit.result.theta
    likelihood, x = objective.concentrated, objective.cells.predictors.x
    assert likelihood is not None
    solution = likelihood.solve(theta)
    assert solution is not None
    ranks = likelihood.ranks
    signs = np.array([[-1], [1]]) * likelihood.at_sides(np.ones(len(solution.thresholds)))
    found = signs * (likelihood.at_sides(solution.thresholds) - x @ theta[objective.layout.b])
    is_open = _is_open(found, objective.cells.counts)
    is_tied = np.bincount(ranks, ~is_open.any(axis=0))[1:-1] > 0
    block = np.r_[0, np.cumsum(~is_tied)]
    blocks, block_at_sides = block[-1] + 1, np.pad(block, 1)[likelihood.sides]

    def moves(directions: Floats, rows: Ints) -> Iterator[_Moves]:
        found = signs[:, rows, None] * (directions[block_at_sides[:, rows]] - x[rows] @ directions[blocks:])
        yield _Moves(found[~is_open[:, rows]], found[is_open[:, rows]], directions[:0], directions[:0])

    def to_theta(directions: Floats) -> Floats:
        points = unpack(
            objective.structure, np.zeros((directions.shape[1], len(theta))), objective.cells.predictors
        )
        points = replace(points, thresholds=directions[block[likelihood.listed]].T, b=directions[blocks:].T)
        return np.array([pack(objective.structure, points[j : j + 1]) for j in range(len(points))])

    return _Problem(blocks + x.shape[1], len(x), 2, moves, to_theta)


def _is_open(margins: Floats, counts: Floats) -> NDArray[np.bool_]:
    return margins > _MAY_BE_INFINITE + np.log(np.minimum(counts, 1))


def _without_finite(moves: _Moves) -> _Moves:
    """And without the rest that do not move, which are most."""
    kept = (_moving(rows) for rows in (moves.open, moves.gaps, moves.sides))
    return _Moves(moves.finite[:0], *kept)


def _moving(rows: Floats) -> Floats:
    return rows[np.linalg.norm(rows, axis=1) > _POSITIVE]


def _null_space(parts: Iterator[Floats], size: int, least: float) -> Floats:
    """(size, directions), orthonormal: those along which the rows' root mean square is below `least`."""
    triangle, count = np.zeros((size, size)), 1
    for rows in parts:
        triangle[:], count = np.linalg.qr(np.vstack([triangle, rows]), mode="r"), count + len(rows)
    _, values, vectors = np.linalg.svd(triangle)
    return vectors[values < least * np.sqrt(count)].T


def _cone(parts: list[_Moves]) -> tuple[Floats, Floats, Floats] | None:
    """The directions that the limiting model ignores; and in their coordinates, the faces of the cone of
    recession and a point inside it at which every infinite margin is at least 1.
    """
    margins, gaps, sides = (
        _distinct(np.concatenate([getattr(part, name) for part in parts]))
        for name in ("open", "gaps", "sides")
    )
    rising = _can_rise(_units(np.vstack([margins, gaps, sides])))
    rises, gap_rises = rising[: len(margins)], rising[len(margins) :][: len(gaps)]
    if not rises.any():
        return None
    within = _null_space(iter([_units(margins[~rises])]), margins.shape[1], _ROUNDING)
    if len(_moving(gaps[~gap_rises] @ within)):  # only the order of the thresholds bounds some direction
        return None
    faces, sides = np.vstack([margins[rises], gaps[gap_rises]]) @ within, _moving(sides @ within)
    # The shortest such point: its coordinates are c⁺ − c⁻, whose sum is least.
    rows, least = np.vstack([faces, sides]), np.r_[np.ones(len(faces)), np.zeros(len(sides))]
    parts_of_point = _solve(np.ones(2 * within.shape[1]), np.hstack([rows, -rows]), least, (0, None))
    return (
        None if parts_of_point is None else (within, _units(faces), np.subtract(*np.split(parts_of_point, 2)))
    )


def _units(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _distinct(rows: Floats) -> Floats:
    """The shortest of each direction."""
    rows = rows[np.argsort(np.linalg.norm(rows, axis=1), kind="stable")]
    return rows[np.unique(_units(rows).round(10) + 0.0, axis=0, return_index=True)[1]]


def _can_rise(rows: Floats) -> NDArray[np.bool_]:
    """Whether each is positive in some direction where none is negative. The sum of those serves them all."""
    rises = np.zeros(len(rows), bool)
    while not rises.all():
        direction = _solve(-rows[~rises].mean(axis=0), rows, np.zeros(len(rows)), (-1, 1))
        if direction is None or not (more := (rows @ direction > _POSITIVE) & ~rises).any():
            break
        rises |= more
    return rises


def _solve(costs: Floats, rows: Floats, least: Floats, bounds: tuple[float, float | None]) -> Floats | None:
    """The cheapest point with `rows` @ point ≥ `least`. Rows join as they are found to be broken."""
    used = np.arange(0, len(rows), 1 + len(rows) // _ROWS_AT_ONCE)
    while (found := optimize.linprog(costs, -rows[used], -least[used], bounds=bounds)).success:
        point = np.asarray(found.x)
        slack = rows @ point - least
        slack[used] = 0
        worst = np.argsort(slack)[:_ROWS_AT_ONCE]
        if not len(broken := worst[slack[worst] < -_POSITIVE / 10]):
            return point
        used = np.r_[used, broken]
    return None
