"""The `ordfit` command. Commands import the server only when they run, so that `--help` is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

# httpx would import its own optional command line, with rich and pygments: a sixth of a short command's time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

from ordfit.cli import (  # noqa: E402
    backups,
    figures,
    fit,
    jobs,
    keys,
    power,
    questions,
    score,
    server_commands,
    webhooks,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(fit.app)
app.add_typer(jobs.app)
app.add_typer(power.app)
app.add_typer(questions.app)
app.add_typer(score.app)
app.add_typer(figures.app)
app.add_typer(server_commands.app)
app.add_typer(keys.app, name="keys", rich_help_panel=server_commands.PANEL)
app.add_typer(webhooks.app, name="webhooks", rich_help_panel=server_commands.PANEL)
app.add_typer(backups.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ordfit {version('ordfit')}")
        raise typer.Exit


@app.callback()
def ordfit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Ordinal regression as a service, on Stan. Start with `ordfit serve`."""


def _explanation(error: Exception) -> str | None:
    """What to tell the user in place of a traceback, if the error is not a fault of ordfit's."""
    from ordfit.local.errors import StartError
    from ordfit.settings import BadSetting
    from ordfit.store.postgres.database import Unavailable

    if isinstance(error, Unavailable):
        return error.explanation
    return str(error) if isinstance(error, StartError | BadSetting) else None


def main() -> None:
    atexit.register(gc.freeze)  # so that the interpreter's last collections need not scan every module
    try:
        app(prog_name="ordfit")
    except Exception as error:
        if (explanation := _explanation(error)) is None:
            raise
        typer.echo(f"ordfit: {explanation}", err=True)
        raise SystemExit(1) from None
