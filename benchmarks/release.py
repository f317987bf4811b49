"""Effective draws per second beside those of the last release, so that a loss of speed shows."""

import io
import os
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.rates import our_rate, rate_cell
from benchmarks.session import Options, Session, running
from benchmarks.tables import Table, against, times
from benchmarks.workloads import SAMPLING

RELEASE, COMMIT = "0.1.0", "302f088"
NAMES = ("wine", "reading", "soup", "n10k", "n10k sratio")
LEAST_RATIO = 0.9
SEEDS = range(1, 6)  # more than elsewhere, since one seed's ESS varies by over a tenth


def run(session: Session, options: Options) -> list[Table]:
    table = Table("release", ("Workload", RELEASE, "Now", "Ratio", "Target"))
    with _released() as released:
        for workload in options.among(each for each in SAMPLING if each.name in NAMES):
            with table.attempt(workload.name):
                data = workload.data()
                then, now = (
                    each.fits(workload.request(), each.upload(data), SEEDS) for each in (released, session)
                )
                ratio = our_rate(now) / our_rate(then)
                table.add(
                    workload.name, rate_cell(then), rate_cell(now), times(ratio), against(LEAST_RATIO, ratio)
                )
    return [table]


@contextmanager
def _released() -> Iterator[Session]:
    """A service of the release's code from git, on the libraries that are installed now."""
    command = ["git", "archive", COMMIT, "ordfit"]
    archive = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, check=True
    ).stdout
    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory())
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(directory, filter="data")
        with patch.dict(os.environ, PYTHONPATH=directory, PYTHONSAFEPATH="1"):  # not the working directory
            session = stack.enter_context(running())
        yield session
