"""Models of many shapes, which nothing was tuned to."""

from benchmarks.rates import compare
from benchmarks.session import Options, Session
from benchmarks.tables import Table
from benchmarks.workloads import SHAPES

WORKLOADS = SHAPES


def run(session: Session, options: Options) -> list[Table]:
    return [compare(session, options, "shapes", "Shape", WORKLOADS)]
