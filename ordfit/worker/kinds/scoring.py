"""Predicting every row of a table from a finished fit."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Lock

import polars as pl

from ordfit.analysis.scoring.job_input import ScoringInput
from ordfit.analysis.scoring.whole_table import PHASE, TableScorer
from ordfit.results.export.tabular import write_table
from ordfit.results.fit import FitGone, StoredFit
from ordfit.results.scoring import block_name
from ordfit.worker.job_kind import JobKind, JobOutput, JobRun, PermanentJobError


class _Spool:
    """Holds the finished blocks on disk until they are stored.

    Its file has no name, so it outlasts the job's directory and vanishes with this object or its process.
    """

    def __init__(self, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[int, tuple[int, int]] = {}  # each block's size and offset
        self._lock = Lock()

    def write(self, block: int, rows: pl.DataFrame) -> None:
        content = write_table(rows, "parquet")
        with self._lock:
            self._places[block] = len(content), self._file.tell()
            self._file.write(content)
            self._file.flush()

    def parts(self) -> Iterator[tuple[str, bytes]]:
        for block, place in sorted(self._places.items()):
            yield block_name(block), os.pread(self._file.fileno(), *place)


def run_scoring(stored: bytes, run: JobRun) -> JobOutput:
    job, spool = ScoringInput.from_bytes(stored), _Spool(run.scratch)
    run.report(PHASE, 0.0)
    try:
        scorer = TableScorer(StoredFit(partial(run.read_parts, job.fit)), job.table, job.options)
        result = scorer.run(str(job.fit), spool.write, partial(run.report, PHASE), run.map)
    except FitGone as error:
        message = f"Job {job.fit} was deleted before its fit could score these rows. Fit the model again."
        raise PermanentJobError("fit_deleted", message) from error
    return JobOutput(result.model_dump_json().encode(), spool.parts)


KIND = JobKind(run=run_scoring, advice="Score fewer rows at a time, or set `draws` lower.")
