"""What a power job stores when it is queued, as MessagePack. It outlives its fit or data set."""

import msgspec

from ordfit.analysis.power.resampled import ResampledStudy
from ordfit.analysis.power.simulated import SimulatedStudy
from ordfit.analysis.power.study import Plan
from ordfit.data.packing import Packed
from ordfit.data.table import Table
from ordfit.results.storage.design_format import decode_design, encode_design
from ordfit.results.storage.model_format import decode_model, encode_model


class _Simulated(msgspec.Struct, frozen=True, tag="simulated/1"):
    model: bytes
    table: bytes
    counts: Packed
    plan: Plan


class _Resampled(msgspec.Struct, frozen=True, tag="resampled/1"):
    design: bytes
    fitted_value: float
    plan: Plan


def encode_study(study: SimulatedStudy | ResampledStudy) -> bytes:
    if isinstance(study, ResampledStudy):
        return msgspec.msgpack.encode(_Resampled(encode_design(study.design), study.fitted_value, study.plan))
    stored = _Simulated(
        encode_model(study.model), study.table.to_bytes(), Packed.of(study.counts), study.plan
    )
    return msgspec.msgpack.encode(stored)


def decode_study(data: bytes) -> SimulatedStudy | ResampledStudy:
    stored = msgspec.msgpack.decode(data, type=_Simulated | _Resampled)
    if isinstance(stored, _Resampled):
        return ResampledStudy(decode_design(stored.design), stored.fitted_value, stored.plan)
    model, table = decode_model(stored.model), Table.from_bytes(stored.table)
    return SimulatedStudy(model, table, stored.counts.array(), stored.plan)
