"""The kinds of job, with one module for each.

A new kind is a module here that defines a `JobKind`, an entry in `KINDS`, and a route that queues a `NewJob`
of that kind. It then has leases, retries, progress, cancellation and the time limit. A job with many pieces,
such as folds or replicates, spreads them over the worker's cores with `Run.map`.

The main process imports this package before it forks, so no job waits for an import.
"""

from ordfit.store.records import FIT, POWER, SCORING
from ordfit.worker.job_kind import JobKinds
from ordfit.worker.kinds import fit, power, scoring

KINDS: JobKinds = {FIT: fit.KIND, SCORING: scoring.KIND, POWER: power.KIND}
