"""Why single rows cannot be encoded. These are the encoder's own checks, noted where it would refuse."""

from dataclasses import dataclass, field

import numpy as np

from ordfit.data.column import Mask
from ordfit.data.markers import blank_table
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.model.design.encoding import design_matrix, read_frame, total_offset
from ordfit.model.spec import Model
from ordfit.wording import quote

_VALUE = "\0"  # stands in a message for each row's own value. No name or level can hold it


@dataclass(frozen=True)
class _LenientTable(RequestTable):
    errors: dict[int, str] = field(default_factory=dict)

    def refuse(self, name: str, marked: Mask, problem: str, advice: str) -> None:
        rows = [row for row in np.flatnonzero(marked).tolist() if row not in self.errors]
        message = f"Column {quote(name)} {problem.removesuffix(',')}. {advice}"
        if _VALUE not in message:
            self.errors.update(dict.fromkeys(rows, message))
        elif rows:
            values = self.table[name].take(np.array(rows)).to_list()
            messages = {value: message.replace(_VALUE, quote(value)) for value in set(values)}
            self.errors.update(zip(rows, map(messages.__getitem__, values), strict=True))

    def values(self, name: str, marked: Mask) -> str:
        return _VALUE


def row_errors(model: Model, table: Table, pointer: str) -> dict[int, str]:
    """The first error of each row that has one, by its index. Raises InvalidInput for a whole column's."""
    data = _LenientTable(blank_table(table, model.missing_values), pointer)
    with np.errstate(all="ignore"):
        frame = read_frame(model, data)
        design_matrix(frame, [column.components for column in model.all_columns])
        total_offset(frame, model.offsets)
    return data.errors
