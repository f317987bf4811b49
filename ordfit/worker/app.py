"""The Celery app, its one task, and the worker's start and stop."""

import gc
import logging
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.util import Finalize
from pathlib import Path

from billiard.process import current_process
from billiard.util import get_logger as pool_logger
from celery import current_app, shared_task, signals
from celery.utils.sysinfo import cpu_budget
from celery.worker import state
from threadpoolctl import threadpool_limits

from ordfit import logs
from ordfit.settings import Settings
from ordfit.store import wakeups
from ordfit.worker.attempt import Work
from ordfit.worker.consumer import PatientConsumer
from ordfit.worker.home import Home
from ordfit.worker.reconciler import Reconciler
from ordfit.worker.runner import Runner

log = logging.getLogger(__name__)

_runner: Runner  # in a task process


@dataclass(frozen=True)
class _Orders:
    """What a task process is told. It travels in Celery's configuration, as macOS does not fork."""

    settings: Settings
    home: Home
    work: Work
    prepare: Callable[[Settings], None]


def run(settings: Settings) -> None:
    """Fit jobs until SIGTERM, Ctrl-C or SIGHUP, and then hand back those that are running."""
    home = move_in(settings)
    from ordfit.worker import fits  # only now, as importing CmdStanPy makes a temporary directory

    serve(settings, home, fits.work, fits.prepare)


def move_in(settings: Settings) -> Home:
    """Make the worker's directory. Temporary files go there too, so that they are swept up with it."""
    cores = settings.cores or cpu_budget().count  # within the affinity mask and the cgroup's quota
    home = Home.new(settings.scratch_dir or Path(tempfile.gettempdir()), cores)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number == signal.SIGTERM or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: _stop(home, status=0))
    home.occupy()
    Finalize(None, home.remove, exitpriority=-200)  # at exit, after multiprocessing has removed its own
    tempfile.tempdir = os.environ["TMPDIR"] = str(home.path)
    return home


def serve(settings: Settings, home: Home, work: Work, prepare: Callable[[Settings], None]) -> None:
    app = wakeups.celery_app(settings.redis, timeout=5.0)
    app.conf.update(
        ordfit=_Orders(settings, home, work, prepare),
        include=[__name__],
        task_acks_late=False,  # the lease, not the message, is what makes a job safe
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_consumer=PatientConsumer,
        # A process started while Redis is away reports only once it is back: do not kill it for that.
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
        concurrency=home.cores,
        pool_cls="prefork",
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    gc.freeze()  # what is imported stays shared between the processes, and out of their collections
    with Reconciler(settings, home, give_up=lambda: _stop(home, status=1)).running():
        log.info(
            "worker started", extra={"worker": home.worker, "host": socket.gethostname(), "cores": home.cores}
        )
        controller.start()
    if controller.exitcode:
        raise SystemExit(controller.exitcode)


def _stop(home: Home, status: int) -> None:
    home.close()
    state.should_stop = status


@shared_task(name=wakeups.TASK)  # type: ignore[untyped-decorator]
def wake() -> None:
    _runner.wake()


def _start_task_process(**_: object) -> None:
    global _runner
    orders: _Orders = current_app.conf.ordfit
    logs.configure(orders.settings)
    threadpool_limits(1)  # cores are dealt out by `Cores`, which cannot count the threads of BLAS
    # The pool numbers its processes from 0, and a replacement takes over the number.
    _runner = Runner(orders.settings, orders.home, current_process().index, orders.work)
    threading.Thread(target=_prepare, args=(orders,), name="prepare", daemon=True).start()


def _prepare(orders: _Orders) -> None:
    try:
        orders.prepare(orders.settings)
    except Exception as error:  # no job is involved, so its message holds no data
        log.error("could not prepare Stan, which the first job that samples will try again: %s", error)


def _stop_task_process(**_: object) -> None:
    _runner.close()


def _leave_logging_alone(**_: object) -> None:
    """Celery sets up no logging of its own once this signal has a receiver."""


signals.worker_process_init.connect(_start_task_process)
signals.worker_process_shutdown.connect(_stop_task_process)
signals.setup_logging.connect(_leave_logging_alone)
