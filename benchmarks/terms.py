"""Each kind of term and of threshold, beside brms."""

from benchmarks.rates import compare
from benchmarks.session import Options, Session
from benchmarks.tables import Table
from benchmarks.workloads import TERMS

WORKLOADS = TERMS


def run(session: Session, options: Options) -> list[Table]:
    return [compare(session, options, "terms", "Model", WORKLOADS)]
