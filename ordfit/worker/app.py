"""The Celery app, its one task, and the worker's start and stop."""

import gc
import logging
import os
import signal
import socket
import tempfile
import threading
from dataclasses import dataclass
from multiprocessing.util import Finalize
from pathlib import Path

from billiard import pool
from billiard.util import get_logger as pool_logger
from celery import current_app, shared_task, signals
from celery.utils.sysinfo import cpu_budget
from celery.worker import state
from threadpoolctl import threadpool_limits

from ordfit import logs
from ordfit.settings import Settings
from ordfit.store.queue import wakeups
from ordfit.worker.consumer import ReconnectingConsumer
from ordfit.worker.job_kind import JobKinds
from ordfit.worker.job_loop import JobLoop
from ordfit.worker.reconciler import Reconciler
from ordfit.worker.workdir import Workdir

log = logging.getLogger(__name__)

_REDIS_TIMEOUT_SECONDS = 5.0
# Before it exits, a task process waits 0.1 s this many times for the main one to read its tasks' results. A
# stopping worker may never read them, and a wake-up has none, so billiard's 300 would only delay the stop.
_RESULT_WAITS = 5

_job_loop: JobLoop  # set in each task process


@dataclass(frozen=True)
class _TaskProcessConfig:
    """Passed through Celery's configuration, because on macOS task processes are spawned, not forked."""

    settings: Settings
    workdir: Workdir
    kinds: JobKinds


def run(settings: Settings) -> None:
    """Run jobs until SIGTERM, Ctrl-C or SIGHUP, and then hand back those that are running."""
    workdir = create_workdir(settings)
    from ordfit.worker.kinds import KINDS  # only now: importing CmdStanPy makes a temporary directory

    serve(settings, workdir, KINDS)


def create_workdir(settings: Settings) -> Workdir:
    """Make the worker's directory. Temporary files go there too, so that they are removed with it."""
    cores = settings.cores or cpu_budget().count  # within the affinity mask and the cgroup's quota
    workdir = Workdir.new(settings.scratch_dir or Path(tempfile.gettempdir()), cores)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number == signal.SIGTERM or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: _stop(workdir, status=0))
    workdir.create()
    Finalize(None, workdir.remove, exitpriority=-200)  # at exit, after multiprocessing has removed its own
    tempfile.tempdir = os.environ["TMPDIR"] = str(workdir.path)
    return workdir


def serve(settings: Settings, workdir: Workdir, kinds: JobKinds) -> None:
    app = wakeups.celery_app(settings.redis, timeout=_REDIS_TIMEOUT_SECONDS)
    app.conf.update(
        ordfit=_TaskProcessConfig(settings, workdir, kinds),
        include=[__name__],
        task_acks_late=False,  # the lease, not the message, is what makes a job safe
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_consumer=ReconnectingConsumer,
        # A process started while Redis is down cannot report until it is back, and must not be killed.
        worker_proc_alive_timeout=10**8,
        worker_lost_wait=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
    )
    app.set_default()
    pool_logger().propagate = True
    controller = app.WorkController(
        concurrency=workdir.task_processes,
        pool_cls="prefork",
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    gc.freeze()  # the collector would touch imported objects, and so copy them into each forked process
    with Reconciler(settings, workdir, kinds, stop_worker=lambda: _stop(workdir, status=1)).running():
        log.info(
            "Worker started",
            extra={"worker": workdir.worker, "host": socket.gethostname(), "cores": workdir.cores},
        )
        controller.start()
    if controller.exitcode:
        raise SystemExit(controller.exitcode)


def _stop(workdir: Workdir, status: int) -> None:
    workdir.request_shutdown()
    state.should_stop = status


@shared_task(name=wakeups.TASK)  # type: ignore[untyped-decorator]
def wake() -> None:
    _job_loop.wake()


def _start_task_process(**_: object) -> None:
    global _job_loop
    config: _TaskProcessConfig = current_app.conf.ordfit
    logs.configure(config.settings)
    pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = _RESULT_WAITS
    threadpool_limits(1)  # `Cores` allocates the cores, and cannot see BLAS's threads
    warm_up = threading.Thread(target=_warm_up, args=(config,), name="warm-up", daemon=True)
    warm_up.start()
    _job_loop = JobLoop(config.settings, config.workdir, config.kinds, warm_up.is_alive)


def _warm_up(config: _TaskProcessConfig) -> None:
    for name, kind in config.kinds.items():
        try:
            if kind.warm_up:
                kind.warm_up(config.settings)
        except Exception as error:  # no job is involved, so its message holds no data
            log.error("Could not prepare for `%s` jobs. A job that needs it will try again: %s", name, error)


def _stop_task_process(**_: object) -> None:
    _job_loop.close()


def _leave_logging_alone(**_: object) -> None:
    """Celery sets up no logging of its own once this signal has a receiver."""


signals.worker_process_init.connect(_start_task_process)
signals.worker_process_shutdown.connect(_stop_task_process)
signals.setup_logging.connect(_leave_logging_alone)
