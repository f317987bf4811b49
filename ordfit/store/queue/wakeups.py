"""Wake-ups through Redis. They carry no data and may be lost, because the job is its row in Postgres."""

import logging
import ssl
import threading
from queue import SimpleQueue

from celery import Celery

log = logging.getLogger(__name__)

TASK = "ordfit.wake"
QUEUE = "ordfit"
_MAX_PENDING = 256  # a woken process drains the whole queue, so more messages would add nothing
_PUBLISH_TIMEOUT_SECONDS = 1.0


def celery_app(redis_url: str, timeout: float) -> Celery:
    """The configuration that the API and the worker share."""
    app = Celery("ordfit", set_as_current=False, fixups=[])
    app.conf.update(
        # Unlike broker_url, these two are not overridden by a CELERY_BROKER_URL meant for another program.
        broker_read_url=redis_url,
        broker_write_url=redis_url,
        broker_transport_options={
            "socket_connect_timeout": timeout,
            "socket_timeout": timeout,
            "socket_keepalive": True,
        },
        task_default_queue=QUEUE,
        task_ignore_result=True,
    )
    if redis_url.startswith("rediss://"):  # by default kombu accepts any certificate
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app


class Waker:
    """Publishes wake-ups from a background thread, so that a slow or dead Redis delays no caller."""

    def __init__(self, redis_url: str) -> None:
        self._app = celery_app(redis_url, timeout=_PUBLISH_TIMEOUT_SECONDS)
        self._app.conf.broker_transport_options["max_retries"] = 0
        self._requests: SimpleQueue[int | None] = SimpleQueue()  # numbers of wake-ups; None closes
        threading.Thread(target=self._publish_until_closed, name="waker", daemon=True).start()

    def wake(self, jobs: int = 1) -> None:
        """Call it after the commit. It neither blocks nor raises."""
        self._requests.put(jobs)

    def reachable(self) -> bool:
        """Whether Redis answers. Blocks for a second or two if it does not."""
        try:
            with self._app.connection_for_write() as connection:
                return bool(connection.default_channel.client.ping())
        except Exception:
            return False

    def close(self) -> None:
        self._requests.put(None)

    def _publish_until_closed(self) -> None:
        failing = closed = False
        while not closed:
            requests = [self._requests.get(), *(self._requests.get() for _ in range(self._requests.qsize()))]
            closed = None in requests
            try:
                if count := sum(filter(None, requests)):
                    self._publish(count)
                    failing = False
            except Exception as error:
                if not failing:
                    log.warning("Redis is unavailable, so jobs start a little later: %s", error)
                failing = True
        self._app.close()

    def _publish(self, count: int) -> None:
        with self._app.producer_or_acquire() as producer:
            room = _MAX_PENDING - producer.connection.default_channel.client.llen(QUEUE)
            for _ in range(min(count, room)):
                self._app.send_task(TASK, producer=producer, retry=False, ignore_result=True)
