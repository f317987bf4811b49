"""The design columns of declared levels that no row shows: all zero, so only a prior speaks of them."""

from collections.abc import Callable
from dataclasses import replace

from ordfit.model.spec import DesignColumn, Model
from ordfit.stats.arrays import Cells, Floats, Predictors

Columns = tuple[DesignColumn, ...]


def vacancy(model: Model) -> Callable[[DesignColumn | None], bool]:
    """Tells whether a column is such a one."""
    empty = {(variable.name, level) for variable in model.variables for level in variable.empty}
    return lambda column: column is not None and any((p.variable, p.level) in empty for p in column.parts)


def occupied(model: Model, cells: Cells) -> tuple[Model, Cells]:
    """Without those columns, for questions about what the data determine. The priors no longer line up."""
    if not any(variable.empty for variable in model.variables):
        return model, cells
    is_vacant, given = vacancy(model), cells.predictors

    def keep(columns: Columns, matrix: Floats) -> tuple[Columns, Floats]:
        kept = [j for j, column in enumerate(columns) if not is_vacant(column)]
        return tuple(columns[j] for j in kept), matrix[:, kept]

    b, x = keep(model.b, given.x)
    b_cs, cs = keep(model.b_cs, given.cs)
    b_disc, disc = keep(model.b_disc, given.disc)
    groups, terms = [], []
    for group, rows in zip(model.groups, given.groups, strict=True):
        columns, z = keep(group.columns, rows.z)
        groups.append(replace(group, columns=columns))
        terms.append(replace(rows, z=z))
    return (
        replace(model, b=b, b_cs=b_cs, b_disc=b_disc, groups=tuple(groups)),
        replace(cells, predictors=Predictors(x, cs, disc, given.offset, tuple(terms))),
    )
