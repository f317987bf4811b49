"""The commands that run the service, whole or one process at a time."""

import json
import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ordfit.local.errors import StartError

if TYPE_CHECKING:
    from ordfit.settings import Settings

app = typer.Typer()

PANEL = "Running the service"

Host = Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.", show_default="8000")
]
DataDir = Annotated[
    Path | None, typer.Option(help="Where the embedded database lives.", show_default="your data directory")
]

# Bitterness ratings of wine, counted by temperature (Randall 1989). By ML, which need not wait for a compile.
EXAMPLE = {
    "formula": "rating ~ warm",
    "method": "ml",
    "weights": "n",
    "data": {
        "rating": [1, 2, 3, 4, 2, 3, 4, 5],
        "warm": [0, 0, 0, 0, 1, 1, 1, 1],
        "n": [5, 16, 13, 2, 6, 13, 10, 7],
    },
}


def load_settings(*required: str, **options: Any) -> "Settings":
    """Read the settings from the environment, override them with the given options, and set up logging."""
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from ordfit import logs
    from ordfit.settings import BadSetting, Settings

    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
        for name in required:
            getattr(settings, name)  # raises BadSetting if it is not set
    except ValidationError as error:
        faults = (f"ORDFIT_{'__'.join(map(str, e['loc'])).upper()}: {e['msg']}." for e in error.errors())
        raise StartError(" ".join(faults)) from None
    except (BadSetting, SettingsError) as error:
        raise StartError(str(error)) from None
    logs.configure(settings)
    return settings


def interactive_settings(**options: Any) -> "Settings":
    """The settings for a command run in a terminal, which logs text unless the environment says JSON."""
    return load_settings(log_format=os.environ.get("ORDFIT_LOG_FORMAT") or "text", **options)


def exit_on_signals(status: int | None = None) -> None:
    """On Ctrl-C, SIGTERM or SIGHUP, raise SystemExit with `status` or 128 + the signal."""
    exiting = False

    def handle(number: int, _frame: object) -> None:
        nonlocal exiting
        if not exiting:  # `make` forwards the signal again, which must not interrupt the shutdown
            exiting = True
            raise SystemExit(128 + number if status is None else status)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, handle)


@app.command(rich_help_panel=PANEL)
def serve(host: Host = None, port: Port = None, data_dir: DataDir = None) -> None:
    """Run all of ordfit on this machine: PostgreSQL, Redis, a worker and the API."""
    exit_on_signals(status=0)
    settings = interactive_settings(host=host, port=port, data_dir=data_dir)
    from ordfit.local.stack import serving

    with serving(settings) as service:
        everywhere = " and on every other address" if settings.host in ("0.0.0.0", "::") else ""
        typer.echo(
            f"\nordfit is listening on {service.url}{everywhere}, with its reference at {service.url}/docs\n"
            f"To fit a file in a browser, open {service.url}/fit\n"
            f"Its data is in {settings.data_dir.absolute()}. Ctrl-C stops it. Try:\n\n"
            f"  curl {service.url}/v1/jobs -H 'Content-Type: application/json' -H 'Prefer: wait=60' "
            f"-d '{json.dumps(EXAMPLE, separators=(',', ':'))}'\n"
        )
        while True:
            time.sleep(0.2)  # signal.pause() would miss a signal that lands in another thread


@app.command(rich_help_panel=PANEL)
def api(
    host: Host = None,
    port: Port = None,
    fd: Annotated[int | None, typer.Option(hidden=True, help="An inherited listening socket.")] = None,
    keyless: Annotated[
        bool, typer.Option(hidden=True, help="Set by `ordfit serve` for its own API.")
    ] = False,
) -> None:
    """Run the API alone, against ORDFIT_DATABASE_URL and ORDFIT_REDIS_URL. Every caller needs a key."""
    settings = load_settings("database", "redis", host=host, port=port)
    from ordfit.service.server import run

    run(settings, fd, keyless)


@app.command(rich_help_panel=PANEL)
def worker() -> None:
    """Run one worker, against ORDFIT_DATABASE_URL and ORDFIT_REDIS_URL."""
    settings = load_settings("database", "redis")
    from ordfit.worker.app import run

    run(settings)


@app.command(rich_help_panel=PANEL)
def migrate() -> None:
    """Create or upgrade the tables in the database at ORDFIT_DATABASE_URL."""
    settings = load_settings("database")
    from ordfit.store import schema

    schema.migrate(settings.database)


@app.command(rich_help_panel=PANEL)
def install(
    servers: Annotated[bool, typer.Option(help="Install the embedded PostgreSQL and Redis.")] = True,
    compile: Annotated[bool, typer.Option(help="Compile the Stan program, for this CPU.")] = True,
    portable: Annotated[bool, typer.Option(help="Compile it for any CPU, as an image needs.")] = False,
) -> None:
    """Install now what the first start would, so that ordfit then needs no network."""
    exit_on_signals()
    settings = interactive_settings()
    from ordfit.local.servers import ensure_programs
    from ordfit.local.toolchain import ensure_toolchain

    if servers:
        ensure_programs(settings.cache_dir)
    ensure_toolchain(settings.cache_dir)
    if compile:
        from ordfit.inference.nuts.program import ensure_program

        ensure_program(settings.cache_dir, portable)
