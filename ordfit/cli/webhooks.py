"""`ordfit webhooks`: the owners' endpoints and their outboxes, managed directly in the database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ordfit.cli.local_store import open_database
from ordfit.cli.server_commands import DataDir
from ordfit.local.errors import StartError

if TYPE_CHECKING:
    from ordfit.store.postgres.database import Database
    from ordfit.store.webhooks.webhook_endpoints import Endpoint

app = typer.Typer(
    help="Manage where the ends of jobs are sent, at ORDFIT_DATABASE_URL or else in the embedded database.",
    no_args_is_help=True,
)

_BATCH_JOBS_HELP = "Send a message for each job of a batch, as well as for the batch."
_LONGEST_OVERLAP_HOURS = 30 * 24

Owner = Annotated[str, typer.Argument(help="As in `ordfit keys list`, or `local` if there are no keys.")]


@app.command()
def add(
    owner: Owner,
    url: Annotated[str, typer.Argument(help="Where to POST the messages.")],
    batch_jobs: Annotated[bool, typer.Option(help=_BATCH_JOBS_HELP)] = True,
    data_dir: DataDir = None,
) -> None:
    """Register an owner's endpoint, and print its signing secret, once."""
    from ordfit.store.webhooks import webhook_endpoints
    from ordfit.webhooks.signatures import new_secret, serialise_secret

    url, secret = _checked(url), new_secret()
    with _store(data_dir) as database:
        database.write(webhook_endpoints.add, owner, url, secret, batch_jobs)
    typer.echo(serialise_secret(secret))  # alone on standard output, for SECRET=$(ordfit webhooks add ...)
    typer.echo(
        f"That secret signs the messages for {owner}. It is not shown again, so keep it now.", err=True
    )


@app.command("list")
def list_endpoints(data_dir: DataDir = None) -> None:
    """Show each endpoint, with its waiting, delivered and dropped messages."""
    from ordfit.store.webhooks import outbox_metrics, webhook_endpoints
    from ordfit.webhooks.urls import without_query

    with _store(data_dir) as database:
        endpoints = {endpoint.owner: endpoint for endpoint in database.read(webhook_endpoints.list_all)}
        outboxes = database.read(outbox_metrics.read)
    rows = [
        (
            box.owner,
            without_query(endpoint.url),
            box.waiting,
            timedelta(seconds=round(box.oldest_seconds)) if box.waiting else "-",
            box.delivered,
            box.expired + box.overflow,
            _status(endpoint),
        )
        for box in outboxes
        if (endpoint := endpoints.get(box.owner))
    ]
    if rows:
        _print_table(("OWNER", "URL", "WAITING", "OLDEST", "DELIVERED", "DROPPED", "STATUS"), rows)
    else:
        typer.echo("There are no endpoints. Register one with `ordfit webhooks add OWNER URL`.", err=True)


@app.command()
def update(
    owner: Owner,
    url: Annotated[str | None, typer.Option(help="A new URL, for the waiting messages too.")] = None,
    batch_jobs: Annotated[
        bool | None, typer.Option("--batch-jobs/--no-batch-jobs", help=_BATCH_JOBS_HELP)
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Change an endpoint. Its secret and its waiting messages stay."""
    from ordfit.store.webhooks import webhook_endpoints

    if url is None and batch_jobs is None:
        raise typer.BadParameter("Give --url, --batch-jobs or --no-batch-jobs.")
    url = None if url is None else _checked(url)
    with _store(data_dir) as database:
        database.write(webhook_endpoints.update, owner, url, batch_jobs)
    typer.echo(f"The endpoint of {owner} is updated.")


@app.command()
def rotate(
    owner: Owner,
    overlap_hours: Annotated[
        int, typer.Option(min=0, max=_LONGEST_OVERLAP_HOURS, help="How long the old secret signs too.")
    ] = 24,
    data_dir: DataDir = None,
) -> None:
    """Replace an endpoint's secret, and print the new one, once."""
    from ordfit.store.webhooks import webhook_endpoints
    from ordfit.webhooks.signatures import new_secret, serialise_secret

    secret = new_secret()
    with _store(data_dir) as database:
        database.write(webhook_endpoints.rotate, owner, secret, timedelta(hours=overlap_hours))
    typer.echo(serialise_secret(secret))
    old = f"signs too for {overlap_hours} h" if overlap_hours else "signs nothing more"
    typer.echo(f"That is the new secret for {owner}. The one before it {old}.", err=True)


@app.command()
def remove(owner: Owner, data_dir: DataDir = None) -> None:
    """Remove an endpoint, and discard its waiting messages."""
    from ordfit.store.webhooks import webhook_endpoints

    with _store(data_dir) as database:
        discarded = database.write(webhook_endpoints.remove, owner)
    typer.echo(f"The endpoint of {owner} is removed. Waiting messages discarded: {discarded:,}.")


@app.command("outbox")
def show_outbox(
    owner: Owner,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most messages to show.")] = 20,
    data_dir: DataDir = None,
) -> None:
    """Show an owner's waiting messages, oldest first, and why each last failed."""
    from ordfit.store.webhooks import outbox, webhook_endpoints
    from ordfit.webhooks.messages import event_type, webhook_id

    with _store(data_dir) as database:
        database.read(webhook_endpoints.require, owner)
        found = database.read(outbox.waiting, owner, limit + 1)
    if not found:
        typer.echo(f"No messages wait for {owner}.", err=True)
        return
    rows = [
        (
            webhook_id(message),
            event_type(message),
            message.job or message.batch,
            message.attempt,
            f"{message.due_at:%Y-%m-%d %H:%M:%S}",
            message.last_error or "-",
        )
        for message in found[:limit]
    ]
    _print_table(("MESSAGE", "TYPE", "JOB OR BATCH", "ATTEMPTS", "DUE (UTC)", "LAST ERROR"), rows)
    if len(found) > limit:
        typer.echo("There are more. Raise --limit to see them.", err=True)


@app.command()
def retry(owner: Owner, data_dir: DataDir = None) -> None:
    """Send an owner's waiting messages now, and enable the endpoint if it was disabled."""
    from ordfit.store.webhooks import webhook_endpoints

    with _store(data_dir) as database:
        database.write(webhook_endpoints.retry, owner)
    typer.echo(f"The waiting messages of {owner} are due now.")


@contextmanager
def _store(data_dir: Path | None) -> Iterator["Database"]:
    from ordfit.store.webhooks.webhook_endpoints import EndpointError

    try:
        with open_database(data_dir) as database:
            yield database
    except EndpointError as error:
        raise StartError(str(error)) from None


def _checked(url: str) -> str:
    from ordfit.webhooks import urls

    try:
        return urls.checked(url)
    except urls.BadUrl as error:
        raise typer.BadParameter(str(error), param_hint="URL") from None


def _status(endpoint: "Endpoint") -> str:
    notes = [f"disabled {endpoint.disabled_at:%Y-%m-%d %H:%M} UTC" if endpoint.disabled_at else "active"]
    if not endpoint.batch_jobs:
        notes.append("no batch jobs")
    if endpoint.rotating_until:
        notes.append(f"two secrets until {endpoint.rotating_until:%Y-%m-%d %H:%M} UTC")
    return ", ".join(notes)


def _print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())
