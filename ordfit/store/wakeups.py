"""Wake-ups through Redis. They carry nothing and may be lost: the row in Postgres is the job."""

import logging
import ssl
import threading

from celery import Celery

log = logging.getLogger(__name__)

TASK = "ordfit.wake"
QUEUE = "ordfit"
_MOST_WAITING = 256  # a woken process drains the whole queue, so more messages would only be spares


def celery_app(redis_url: str, timeout: float) -> Celery:
    """The configuration that both ends share."""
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
    """Publishes from a thread of its own, so that a slow or dead Redis delays nobody."""

    def __init__(self, redis_url: str) -> None:
        self._app = celery_app(redis_url, timeout=1.0)
        self._app.conf.broker_transport_options["max_retries"] = 0
        self._changed = threading.Condition()
        self._owed = 0
        self._closed = False
        threading.Thread(target=self._serve, name="waker", daemon=True).start()

    def wake(self, jobs: int = 1) -> None:
        """Call it after the commit. It neither blocks nor raises."""
        with self._changed:
            self._owed += jobs
            self._changed.notify()

    def reachable(self) -> bool:
        """Whether Redis answers. Blocks for a second or two if it does not."""
        try:
            with self._app.connection_for_write() as connection:
                return bool(connection.default_channel.client.ping())
        except Exception:
            return False

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _serve(self) -> None:
        failing = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._owed or self._closed)
                owed, self._owed = self._owed, 0
            if not owed:
                self._app.close()
                return
            try:
                self._publish(owed)
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("Redis is away, so jobs start a little later (%s)", type(error).__name__)
                failing = True

    def _publish(self, count: int) -> None:
        with self._app.producer_or_acquire() as producer:
            room = _MOST_WAITING - producer.connection.default_channel.client.llen(QUEUE)
            for _ in range(min(count, room)):
                self._app.send_task(TASK, producer=producer, retry=False, ignore_result=True)
