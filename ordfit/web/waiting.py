"""Why a job is not getting on, in words."""

from ordfit.store.queue.job_overview import Queue
from ordfit.store.records import BatchRow, JobRow
from ordfit.wording import counted

_NO_WORKER = (
    "No worker is running. The work is kept, and starts by itself once one is. "
    "`ordfit serve` and `ordfit worker` each run one, and their log says why it stopped."
)


def reason_for_wait(entry: JobRow | BatchRow, queue: Queue) -> str | None:
    """Of a job or a batch that has not ended. None if it is running."""
    if not queue.capacity.workers:
        return _NO_WORKER
    if isinstance(entry, BatchRow):
        return None if entry.counts["running"] else f"{_cores(queue)} Single jobs start before a batch's."
    if entry.status == "running":
        return None
    sentences = ["Its last attempt was lost, so it will start again."] if entry.attempt else []
    sentences.append(_cores(queue))
    if ahead := queue.places.get(entry.id):
        sentences.append(f"It is behind {counted(ahead, 'job')} of yours.")
    return " ".join(sentences)


def _cores(queue: Queue) -> str:
    if not queue.running:
        return "Waiting for a worker to take it."
    running = f"{counted(queue.running, 'job')} {'is' if queue.running == 1 else 'are'} running"
    return f"Waiting for a free core: {running} on {counted(queue.capacity.cores, 'core')}."
