"""What the worker needs to know about a kind of job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from ordfit.inference.run import Run
from ordfit.settings import Settings
from ordfit.store.queue.leases import Blobs


@dataclass(frozen=True)
class JobRun(Run):
    read_parts: Callable[[UUID, Sequence[str]], Mapping[str, bytes]]
    """Those of another job's named parts that exist. The API has checked that one owner has both jobs."""


@dataclass(frozen=True)
class JobOutput:
    result: bytes  # JSON, which the API sends as the job's `result`
    parts: Blobs  # named blobs, stored in the same transaction


class PermanentJobError(Exception):
    """The job cannot succeed as it stands, so it is not retried. Its owner sees the code and message."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


@dataclass(frozen=True)
class JobKind:
    """The callables must be module-level functions, because macOS pickles them for the task processes."""

    run: Callable[[bytes, JobRun], JobOutput]
    """Compute the output from the job's stored input. After a crash it is called again, from the start."""
    advice: str
    """A sentence on how to make the job smaller, for errors about time, memory and disk."""
    warm_up: Callable[[Settings], None] | None = None
    """Slow set-up, which each task process starts in the background before its first job."""


JobKinds = Mapping[str, JobKind]  # by the `kind` in a job's row
