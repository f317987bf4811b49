"""From a model's variables to design matrices: one path for fitted rows and for new ones."""

from collections.abc import Sequence

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.labels import Label
from ordfit.data.markers import blank_table
from ordfit.data.request_table import LARGEST, RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.likelihood.values import UNSEEN, GroupRows, Predictors
from ordfit.model.frame import ModelFrame, Variable
from ordfit.model.spec import DesignColumn, Group, Model
from ordfit.model.terms.base import Component
from ordfit.wording import listing, quote


def design_matrix(frame: ModelFrame, columns: Sequence[Sequence[Component]]) -> Floats:
    """(rows, columns): the product of each column's components. A column's values lie together in memory."""
    matrix = np.empty((len(columns), frame.rows))
    for values, components in zip(matrix, columns, strict=True):
        with np.errstate(all="ignore"):
            values[:] = components[0].encode(frame) if components else 1
            for component in components[1:]:
                values *= component.encode(frame)
        if len(components) > 1 or any(component.takes == "numbers" for component in components):
            problem = f"takes {quote(':'.join(component.name for component in components))} beyond ±1e100"
            frame.refuse(components[0].variable, ~(np.abs(values) <= LARGEST), problem, "Use larger units.")
    return matrix.T


def total_offset(frame: ModelFrame, offsets: Sequence[Component]) -> Floats:
    return design_matrix(frame, [[offset] for offset in offsets]).sum(axis=1)


def threshold_set(model: Model, frame: ModelFrame) -> Ints | None:
    return None if model.thresholds_by is None else frame.codes[model.thresholds_by].astype(np.int64)


def encode_new_rows(model: Model, table: Table, pointer: str) -> Predictors:
    """`encode` for a caller's rows, in which the job's `missing_values` are missing too."""
    return encode(model, blank_table(table, model.missing_values), pointer)


def encode(model: Model, table: Table, pointer: str) -> Predictors:
    """The design matrices at these values. An unseen or absent group is UNSEEN; raises InvalidInput."""
    frame = read_frame(model, RequestTable(table, pointer))

    def matrix(columns: Sequence[DesignColumn]) -> Floats:
        return design_matrix(frame, [column.components for column in columns])

    groups = tuple(
        GroupRows(
            _levels(group, frame), matrix(group.columns), len(group.levels), group.correlated, group.target
        )
        for group in model.groups
    )
    slopes = {block.matrix: matrix(model.columns(block)) for block in SLOPE_BLOCKS}
    return Predictors(
        **slopes,
        offset=total_offset(frame, model.offsets),
        groups=groups,
        threshold_set=threshold_set(model, frame),
    )


def read_frame(model: Model, data: RequestTable) -> ModelFrame:
    table = data.table
    frame = ModelFrame(len(table), {variable.name: variable for variable in model.variables}, data.refuse)
    faults = Faults()
    for variable in model.variables:
        with faults.gathering():
            _read_variable(variable, model.missing_values.get(variable.name, ()), data, frame)
    faults.stop()
    return frame


def _read_variable(
    variable: Variable, markers: Sequence[Label], data: RequestTable, frame: ModelFrame
) -> None:
    name, table = variable.name, data.table
    if name not in table:
        if variable.kind != "group" and len(table):
            raise InvalidInput(Fault(data.pointer, f"The model needs a predictor, but {data.absence(name)}"))
        frame.codes[name] = np.full(len(table), UNSEEN)
        frame.numbers[name] = np.full(len(table), np.nan)
        return
    data.check_usable(name)
    if variable.kind != "group":
        advice = "Each row needs a value for each predictor."
        if markers:
            advice += (
                f" By the job's `missing_values`, a cell is also missing if it holds {listing(markers)}."
            )
        data.refuse(name, table[name].missing(), "is missing", advice)
    if variable.kind == "number":
        frame.numbers[name] = data.numbers(name, "The model takes it as a number.")
    if variable.kind == "category":
        advice = "The model has no coefficient for another."
        frame.codes[name] = data.strict_codes(name, variable.levels, variable.lookup, advice)
    elif variable.levels:
        frame.codes[name] = data.codes(name, variable.lookup)


def _levels(group: Group, frame: ModelFrame) -> Ints:
    if len(group.variables) == 1:  # its levels are the variable's
        return frame.codes[group.variables[0]]
    members = zip(*(frame.codes[name].tolist() for name in group.variables), strict=True)
    return np.array([group.level_of.get(member, UNSEEN) for member in members], dtype=np.int64)
