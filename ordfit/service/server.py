"""Running the API under uvicorn."""

import gc
import resource
import socket
import sys
from contextlib import closing

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from ordfit import logs
from ordfit.local.errors import StartError
from ordfit.service.app import create_app
from ordfit.service.http.guards import is_loopback
from ordfit.settings import Settings
from ordfit.store import keys
from ordfit.store.postgres.database import Database, Unavailable

_OPEN_FILES = 10_240  # the most that macOS always grants
# After each system call, the event loop waits this long for a busy thread to release the GIL.
_GIL_SWITCH_SECONDS = 0.0005


def run(settings: Settings, fd: int | None = None, keyless: bool = False) -> None:
    """Serve until SIGTERM or SIGINT, on the listening socket `fd` or else at the address in the settings."""
    logs.configure(settings)
    listener = None if fd is None else socket.socket(fileno=fd)
    if listener is not None:
        settings = settings.model_copy(update={"host": listener.getsockname()[0]})
    if not is_loopback(settings.host):
        _require_keys(settings)
    # Each client holds a file descriptor, and the usual 1,024 are fewer than `waiting_requests`.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    app = create_app(settings, keyless)
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    threadpool_limits(1)  # BLAS's threads would spin beside the event loop
    gc.freeze()  # imported objects are never freed, so collections need not scan them
    _Server(app, settings).run([listener] if listener else None)


def _require_keys(settings: Settings) -> None:
    refusal = f"The API listens on {settings.host}, where others can reach it, only once it has keys."
    with closing(Database(settings.database, 1, "ordfit api")) as database:
        try:
            if not database.read(keys.any_active):
                raise StartError(f"{refusal} Make one with `ordfit keys create OWNER`.")
        except Unavailable as error:
            raise StartError(f"{refusal} They could not be read. {error.explanation}") from None


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        config = uvicorn.Config(
            app,
            host=settings.host,
            port=settings.port,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so that they close first
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.state.service.watcher.release()  # or waiting clients would hold the server open
        await super().shutdown(sockets)
