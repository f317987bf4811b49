"""Celery's consumer, changed to keep the worker whole while Redis is away."""

import logging
from typing import Any

from celery.worker import state
from celery.worker.consumer import Consumer

log = logging.getLogger(__name__)


class PatientConsumer(Consumer):  # type: ignore[misc]
    # Celery's first start gives up if a process has died already. Ours run jobs at once, so one may have.
    restart_count = 0
    first_connection_attempt: bool

    def ensure_connected(self, conn: Any) -> Any:
        """Try every second. Celery's own waits up to 30 s, and replaces no dead process meanwhile."""
        failed = False
        if self.first_connection_attempt:
            self.pool.register_with_event_loop(self.hub)  # without which it cannot replace a process

        def complain(error: Exception, _interval: float) -> None:
            nonlocal failed
            if not failed:
                log.warning("Redis is away, so this worker polls Postgres for jobs: %s", error)
            failed = True

        def tend() -> None:
            state.maybe_shutdown()
            self.pool.maintain_pool()

        conn.ensure_connection(complain, interval_start=1, interval_step=1, interval_max=1, callback=tend)
        if failed:
            log.info("Redis is back")
        self.first_connection_attempt = False
        return conn
