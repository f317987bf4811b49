"""Refuses a model whose parameters no amount of such data could tell apart."""

from collections.abc import Sequence, Set
from itertools import combinations, islice

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.request_table import LARGEST
from ordfit.errors import Faults
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.collinearity import Columns, dependencies
from ordfit.likelihood.threshold_sets import fitted_cuts, rows_by_set, submodels
from ordfit.likelihood.values import Cells, GroupRows, Predictors
from ordfit.model.methods import METHODS
from ordfit.model.spec import DesignColumn, Group, Model
from ordfit.model.terms.category_specific import CategorySpecific
from ordfit.model.terms.scale import centring_advice
from ordfit.wording import child, listing, quote

_CS = CategorySpecific.function
_ROUNDING = 1e-9  # for each row, in columns of unit range: what is left over below this counts as zero
_MAX_DEPENDENCIES = 5  # that one answer names
_SPLINE_ADVICE = (
    "A spline includes the straight line, and s(x, by = f) includes s(x), so leave out a term that repeats "
    "one. Otherwise use fewer knots, which the rows at each level of an interaction must span."
)


def check_identified(model: Model, cells: Cells, faults: Faults) -> None:
    predictors = cells.predictors
    for column in model.all_columns:
        if 0 < column.sd < 1 / LARGEST:
            faults.add("/formula", f"{quote(column.name)} varies by less than 1e-100. Use smaller units.")
    names = [column.name for column in model.b] + [f"{_CS}({column.name})" for column in model.b_cs]
    splines = {j for j, column in enumerate(model.b) if any(one.is_spline for one in column.components)}
    columns = Columns(predictors.x, predictors.cs)
    full_rank = _check_rank(columns, names, "/formula", "the thresholds", faults, splines)
    _check_threshold_sets(model, cells, names if full_rank else [], faults)
    if model.b_disc:
        names = [column.name for column in model.b_disc]
        if _check_rank(Columns(predictors.disc), names, "/disc", "the latent scale", faults) and full_rank:
            _check_disc_against_slopes(model, predictors, faults)
        if METHODS[model.method].has_priors:
            _check_disc_origin(model.b_disc, predictors.disc, faults)
    for group, rows in zip(model.groups, predictors.groups, strict=True):
        _check_group(model, group, rows, cells, faults)
    _check_group_pairs(model, predictors, faults)


def _check_rank(
    columns: Columns,
    names: Sequence[str],
    pointer: str,
    constant: str,
    faults: Faults,
    splines: Set[int] = frozenset(),
) -> bool:
    """`splines` are the places of the columns that a formula cannot leave out singly."""
    found = list(islice(columns.dependencies(), _MAX_DEPENDENCIES)) if names else []
    for *others, last in found:
        if others:
            detail = (
                f"The columns {listing([names[j] for j in [*others, last]])} are linearly dependent: "
                f"{quote(names[last])} follows from the rest, so their effects cannot be told apart. "
                + ("Leave one of them out." if splines.isdisjoint([*others, last]) else _SPLINE_ADVICE)
            )
        else:
            detail = (
                f"The column {quote(names[last])} is constant in the data, so its effect cannot be told "
                f"apart from {constant}. Leave it out."
            )
        faults.add(pointer, detail)
    return not found


def _within_sets(model: Model, predictors: Predictors, matrix: Floats) -> Floats:
    """Without what differs between threshold sets, which their own thresholds can mimic."""
    if not model.structure.sets:
        return matrix
    left = np.zeros_like(matrix)
    for number, rows in rows_by_set(model.structure, predictors):
        if len(submodels(model.structure)[number].fitted):  # with one category, its rows say nothing
            own = matrix[rows] - matrix[rows][0]  # which leaves a constant exactly zero
            left[rows] = own - own.mean(axis=0)
    return left + matrix.mean(axis=0)  # so that the rounding of a far origin is still allowed for


def _check_threshold_sets(model: Model, cells: Cells, names: Sequence[str], faults: Faults) -> None:
    """`names` are those of the columns of x and cs to check."""
    structure, predictors, by = model.structure, cells.predictors, quote(model.thresholds_by)
    if not len(cuts := fitted_cuts(structure)):
        where = "" if model.thresholds_by is None else f" at each level of {by}"
        detail = f"Every observation of {quote(model.response)}{where} is in one category."
        faults.add(child("/levels", model.response), f"{detail} Maximum likelihood needs two or more.")
    elif model.thresholds_by is not None and names:
        within = (_within_sets(model, predictors, matrix) for matrix in (predictors.x, predictors.cs))
        for dependent in islice(Columns(*within).dependencies(), 1):
            detail = (
                f"Each level of {by} has its own thresholds, which already take up the effect of "
                f"{listing([names[j] for j in dependent])}. Leave that out. For a slope at each level of "
                "g, write x + x:g."
            )
            faults.add("/formula", detail)
        declared = {k for one in structure.sets for k in one.categories[:-1]}.union(cuts.tolist())
        if model.b_cs and (unused := set(range(structure.categories - 1)) - declared):
            detail = (
                f"No level of {by} has a category above {quote(model.categories[min(unused)])} and that one"
            )
            faults.add("/formula", f"{detail}, so {_CS}() has no slope to estimate there. Leave {_CS}() out.")


def _check_disc_origin(columns: Sequence[DesignColumn], disc: Floats, faults: Faults) -> None:
    """A term's columns are summed: in `f:x` each is 0 at the other levels, yet no row has them all 0."""
    for term, column in {column.term: column for column in columns}.items():
        z = disc @ [other.term == term for other in columns]
        if (low := z.min()) * (high := z.max()) > 0:
            number = next((one.name for one in column.components if one.takes != "levels"), term)
            detail = (
                f"The `disc` column {quote(term)} runs from {low:g} to {high:g}, which excludes 0. "
                "The discrimination is 1 at 0, and that point sets the scale of every prior. "
                + centring_advice(number)
            )
            faults.add("/disc", detail)


def _check_disc_against_slopes(model: Model, predictors: Predictors, faults: Faults) -> None:
    """The rank of the Jacobian of d (τₖ − η) at a point in general position.

    A disc column z moves it by z (τₖ − η). Across thresholds, the mean of that can be mimicked by a constant,
    x and cs, and each difference by a constant and cs. Only what is left over identifies its coefficient.
    """
    x, cs, disc = predictors.x, predictors.cs, predictors.disc
    differences = min(model.structure.categories - 2, cs.shape[1] + 1)
    if differences and not model.b_cs and model.thresholds_by is None:
        return  # each difference is z itself, which has full rank
    random = np.random.default_rng(0)

    def combination(matrix: Floats, columns: Sequence[DesignColumn]) -> Floats:
        b = random.normal(size=len(columns)) / [column.sd for column in columns]
        constants = random.normal(size=max(len(model.structure.sets), 1))[predictors.set_of_row]
        return matrix @ b - b @ [column.mean for column in columns] + constants

    def left_over(latent: Floats, *mimics: Floats) -> Floats:
        moved = disc * latent[:, None]
        moved, *others = (_within_sets(model, predictors, matrix) for matrix in (moved, *mimics))
        r = Columns(*others, moved).triangle()[:, -disc.shape[1] :]
        return r[-disc.shape[1] :] * np.ptp(moved, axis=0) / np.abs(disc).max(axis=0)

    eta = combination(x, model.b) + combination(cs, model.b_cs) + predictors.offset
    for rows in (rows for rows in predictors.groups if rows.target == "location"):
        eta += random.normal(size=rows.levels)[rows.level] * rows.z[:, 0] / (np.abs(rows.z[:, 0]).max() or 1)
    blocks = [
        left_over(eta, x, cs),
        *(left_over(combination(cs, model.b_cs), cs) for _ in range(differences)),
    ]
    noise = np.full(disc.shape[1], _ROUNDING * np.sqrt(len(eta)))
    for dependent in islice(dependencies(np.vstack(blocks), noise), 1):
        cause = f"{_CS}() already frees its thresholds" if differences else "there are only two categories"
        if model.thresholds_by is not None:
            cause = f"each level of {quote(model.thresholds_by)} has its own thresholds"
        detail = (
            f"The discrimination of {listing([model.b_disc[j].name for j in dependent])} is not identified: "
            f"{cause}, so a change of scale cannot be told from a change of the coefficients. "
            "Leave it out of `disc` or out of `formula`."
        )
        faults.add("/disc", detail)


def _check_group(model: Model, group: Group, rows: GroupRows, cells: Cells, faults: Faults) -> None:
    name, sizes = quote(group.name), np.bincount(rows.level, cells.counts)
    predictors, seen = cells.predictors, np.count_nonzero(sizes)
    if seen == 1:
        faults.add(
            _pointer(group), f"The group {name} has only one level, so no SD to estimate. Leave it out."
        )
        return
    if sizes.max() == 1:
        detail = f"The group {name} has a level for each observation, so its effects cannot be told apart"
        faults.add(_pointer(group), f"{detail} from the response's own noise. Leave it out.")
        return
    names = [f"{column.name} | {group.name}" for column in group.columns]
    has_intercept = not group.columns[0].components
    slopes = slice(1 if has_intercept else 0, None)
    if not _check_rank(
        Columns(rows.z[:, slopes], center=has_intercept),
        names[slopes],
        _pointer(group),
        "the group's intercept",
        faults,
    ):
        return
    _check_covariance(group, rows, faults)
    in_location = group.target == "location"
    others = [predictors.x, predictors.cs] if in_location else [predictors.disc]
    width = sum(matrix.shape[1] for matrix in others)
    if seen <= width + max(len(model.structure.sets), 1):
        effects = np.random.default_rng(0).normal(size=rows.levels)[rows.level]
        for column, z in zip(group.columns, rows.z.T, strict=True):
            matrices = [*others, (effects * z)[:, None]]
            if in_location:
                matrices = [_within_sets(model, predictors, matrix) for matrix in matrices]
            if any(dependent[-1] == width for dependent in Columns(*matrices).dependencies()):
                detail = (
                    f"The other terms already give each level of {name} its own {quote(column.name)}, so the "
                    "group term has nothing left to estimate. Keep it either as a predictor or as a group."
                )
                faults.add(_pointer(group), detail)


def _check_covariance(group: Group, rows: GroupRows, faults: Faults) -> None:
    """Columns z that never vary within a level show only its variance z′Σz, which is linear in Σ."""
    level, levels = rank_rows([rows.level], len(rows.level))
    z = rows.z[representatives(level, levels)]
    between = np.flatnonzero((rows.z == z[level]).all(axis=0))
    if len(between) < 2:
        return
    z = np.unique(z[:, between], axis=0)
    if group.correlated and not group.columns[0].components:
        # With an intercept the origin is free, and a far one costs digits.
        z[:, 1:] -= z[:, 1:].mean(axis=0)
    z /= np.abs(z).max(axis=0)
    one, other = np.triu_indices(len(between)) if group.correlated else np.diag_indices(len(between))
    if any(Columns(z[:, one] * z[:, other], center=False).dependencies()):
        slopes = listing([group.columns[j].name for j in between if group.columns[j].components])
        detail = (
            f"Within each level of {quote(group.name)} there is only one value of {slopes}, so the "
            "term's SDs and correlations cannot be told apart. Take that out of the group term; or, for "
            "an SD at each level of a factor f, write (0 + f || g)."
        )
        faults.add(_pointer(group), detail)


def _check_group_pairs(model: Model, predictors: Predictors, faults: Faults) -> None:
    for (one, first), (other, second) in combinations(zip(model.groups, predictors.groups, strict=True), 2):
        shared = {column.name for column in one.columns} & {column.name for column in other.columns}
        if not shared or one.target != other.target:
            continue
        seen = {np.count_nonzero(np.bincount(rows.level)) for rows in (first, second)}
        if len(seen) == 1 and rank_rows([first.level, second.level], len(predictors))[1] in seen:
            detail = (
                f"The groups {quote(one.name)} and {quote(other.name)} divide the rows in the same way, so "
                f"their SDs in {listing(sorted(shared))} cannot be told apart. Leave one of them out."
            )
            faults.add(_pointer(one), detail)


def _pointer(group: Group) -> str:
    return "/formula" if group.target == "location" else "/disc"
