"""What a scoring job stores when it is queued, as MessagePack."""

from dataclasses import dataclass
from typing import Literal, Self
from uuid import UUID

import msgspec

from ordfit.analysis.scoring.whole_table import ScoringOptions
from ordfit.data.table import Table


class _StoredInput(msgspec.Struct, frozen=True):
    version: Literal[1]
    fit: UUID
    options: str  # JSON
    table: memoryview


@dataclass(frozen=True)
class ScoringInput:
    """It copies its columns, and so outlives the data set. The fit may be far larger, and is only named."""

    fit: UUID
    options: ScoringOptions
    table: Table

    def to_bytes(self) -> bytes:
        options = self.options.model_dump_json(include=set(ScoringOptions.model_fields))
        return msgspec.msgpack.encode(_StoredInput(1, self.fit, options, memoryview(self.table.to_bytes())))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = msgspec.msgpack.decode(data, type=_StoredInput)
        options = ScoringOptions.model_validate(msgspec.json.decode(stored.options))
        return cls(stored.fit, options, Table.from_bytes(stored.table))
