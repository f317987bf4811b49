"""The whole service on one machine: the servers, the migrations, a worker and the API."""

import errno
import http.client
import json
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ordfit.local.discovery import RunningService, advertise, running_service
from ordfit.local.errors import DataDirInUse, StartError
from ordfit.local.processes import Child, Command
from ordfit.local.servers import ServerUrls, embedded_servers, lock_data_dir
from ordfit.local.supervisor import Supervisor
from ordfit.local.toolchain import check_cache
from ordfit.settings import Settings
from ordfit.store.schema import migrate

log = logging.getLogger(__name__)

ORDFIT = (sys.executable, "-P", "-m", "ordfit")  # -P: import nothing from the working directory


@contextmanager
def serving(settings: Settings) -> Iterator[RunningService]:
    """Run the service where other commands can find it."""
    with (
        lock_data_dir(settings.data_dir),
        _run_stack(settings) as service,
        advertise(service, settings.data_dir),
    ):
        yield service


@contextmanager
def local_service(settings: Settings) -> Iterator[RunningService]:
    """The user's running `ordfit serve`, or else a service on the same data for the length of the block.

    The latter takes a free port and writes to service.log. It is not advertised, as it may end at any time.
    """
    with _service_or_lock(settings.data_dir) as running:
        if running:
            yield running
        else:
            private = settings.model_copy(update={"host": "127.0.0.1", "port": 0})
            output = settings.data_dir / "service.log"
            output.unlink(missing_ok=True)
            with _run_stack(private, output) as service:
                yield service


@contextmanager
def local_database(settings: Settings, migrated: bool = True) -> Iterator[str]:
    """The URL of the configured Postgres, or else of the embedded one, which is started if it is down."""
    if settings.database_url:
        yield settings.database
        return
    with _service_or_lock(settings.data_dir) as running:
        if running:
            yield running.database_url
        else:
            with embedded_servers(settings.data_dir, settings.cache_dir) as servers:
                if migrated:
                    migrate(servers.database_url)
                yield servers.database_url


@contextmanager
def _service_or_lock(data_dir: Path) -> Iterator[RunningService | None]:
    """Yield the service that runs on the data directory, or else lock the directory and yield None."""
    with ExitStack() as stack:
        waiting = False
        while not (running := running_service(data_dir)):
            try:
                stack.enter_context(lock_data_dir(data_dir))
                break
            except DataDirInUse:
                if not waiting:
                    log.warning("Waiting for another ordfit command to finish with %s", data_dir)
                waiting = True
        yield running


@contextmanager
def _run_stack(settings: Settings, output: Path | None = None) -> Iterator[RunningService]:
    check_cache(settings.cache_dir)  # or the service would come up with a worker that cannot sample
    with _listen(settings.host, settings.port) as listener, _servers(settings) as servers:
        migrate(servers.database_url)
        port = listener.getsockname()[1]
        environment = os.environ | _as_environment(settings.model_copy(update={"port": port}), servers)
        fd = listener.fileno()
        worker = Command("The worker", [*ORDFIT, "worker"], environment, log=output)
        arguments = [*ORDFIT, "api", "--keyless", "--fd", str(fd)]
        api = Command("The API", arguments, environment, files=(fd,), log=output)
        url = _url(settings.host, port)
        with ExitStack() as stack:
            stack.enter_context(closing(Supervisor(lambda: Child(worker)))).watch()  # jobs queue meanwhile
            stack.enter_context(closing(Supervisor(lambda: Child(api)))).watch(lambda: _responds(url))
            yield RunningService(url, servers.database_url, servers.redis_url, os.getpid())


@contextmanager
def _servers(settings: Settings) -> Iterator[ServerUrls]:
    """The servers that the settings name, and the embedded ones for the rest."""
    if settings.database_url and settings.redis_url:
        yield ServerUrls(settings.database, settings.redis)
        return
    with embedded_servers(settings.data_dir, settings.cache_dir) as embedded:
        yield ServerUrls(
            settings.database if settings.database_url else embedded.database_url,
            settings.redis if settings.redis_url else embedded.redis_url,
        )


def _listen(host: str, port: int) -> socket.socket:
    """Bound here, so that a busy port is reported at once and callers wait while the API restarts."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(f"Port {port} is in use by another program. Choose another --port.") from None
        raise StartError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def _url(host: str, port: int) -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"


def _as_environment(settings: Settings, servers: ServerUrls) -> dict[str, str]:
    """The settings as a child reads them."""
    values = settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    values |= {"database_url": servers.database_url, "redis_url": servers.redis_url}
    return {
        f"ORDFIT_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in values.items()
    }


def _responds(url: str) -> bool:
    try:
        with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=0.5)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse()
    except (OSError, http.client.HTTPException):
        return False
    return True
