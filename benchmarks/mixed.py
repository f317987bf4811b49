"""Group terms by maximum likelihood, beside `ordinal::clmm`. Both use Laplace's approximation."""

from benchmarks.ml import compare
from benchmarks.session import Options, Session
from benchmarks.tables import Table
from benchmarks.workloads import MIXED

WORKLOADS = MIXED


def run(session: Session, options: Options) -> list[Table]:
    return [compare(session, options, "mixed", WORKLOADS)]
