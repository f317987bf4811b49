"""NUTS on the largest workloads, which takes minutes."""

from benchmarks.rates import compare
from benchmarks.session import Options, Session
from benchmarks.tables import Table
from benchmarks.workloads import LARGEST

WORKLOADS = LARGEST


def run(session: Session, options: Options) -> list[Table]:
    return [compare(session, options, "largest", "Workload", WORKLOADS)]
