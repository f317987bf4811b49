"""Finding or starting a service for one command, uploading a file to it, and finding its jobs."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import platformdirs

from ordfit.cli.advice import in_cli_terms
from ordfit.cli.errors import CommandError, ExitCode, print_message
from ordfit.cli.server_commands import interactive_settings
from ordfit.client import Client, Dataset, Fit, Job, ServiceError
from ordfit.client.uploads import MAX_NAME_LENGTH
from ordfit.local.discovery import running_service


@contextmanager
def connected(url: str | None, data_dir: Path | None, may_start: bool = True) -> Iterator[Client]:
    """Connect to `url`, or to a running `ordfit serve`, or to a service that lasts as long as the block."""
    url = url or os.environ.get("ORDFIT_URL")
    if url and data_dir is not None:
        print_message("--data-dir has no effect, since --url or ORDFIT_URL names the service.")
    with ExitStack() as stack:
        yield stack.enter_context(Client(url or _local_url(stack, data_dir, may_start)))


def _local_url(stack: ExitStack, data_dir: Path | None, may_start: bool) -> str:
    if running := running_service(data_dir or _configured_data_dir()):
        return running.url
    if not may_start:
        message = "--no-wait needs a service that stays up. Start `ordfit serve`, or give --url."
        raise CommandError(message, ExitCode.NO_SERVICE)
    if sys.stderr.isatty():
        print_message(
            "Starting a service for this command. With `ordfit serve` running, commands start at once."
        )
    from ordfit.local.stack import local_service

    return stack.enter_context(local_service(interactive_settings(data_dir=data_dir))).url


def _configured_data_dir() -> Path:
    """As `Settings.data_dir`. Importing the settings takes longer than a small fit."""
    given = {name.upper(): value for name, value in os.environ.items()}.get("ORDFIT_DATA_DIR")
    return Path(given) if given else platformdirs.user_data_path("ordfit")


def find_job(client: Client, id: str) -> Job[Any] | None:
    """The job with this id, or else the newest with this name."""
    try:
        return client.job(id)
    except ServiceError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return (
        next((job.refresh() for job in client.jobs(name=id)), None)
        if 0 < len(id) <= MAX_NAME_LENGTH
        else None
    )


def find_fit(client: Client, id: str) -> Fit:
    job = find_job(client, id)
    if job is None:
        raise CommandError(f"There is no job {id!r} at {client.url}. `ordfit jobs` lists them.")
    if job.kind != "fit":
        raise CommandError(f"Job {job.id} is a {job.kind} job, and this command needs a fit.")
    if not job.finished:
        raise CommandError(f"Job {job.id} is still {job.status}.", ExitCode.UNFINISHED)
    return job.result(warn=False)


@contextmanager
def asking(client: Client, id: str) -> Iterator[Fit]:
    """A fit to question. Once the answer is out, one that has not converged sets the exit code."""
    fit = find_fit(client, id)
    yield fit
    if not fit.converged:
        raise CommandError(
            "The fit has not converged, so do not rely on this answer.", ExitCode.NOT_CONVERGED
        )


@contextmanager
def uploaded(client: Client, file: Path, options: Mapping[str, Any]) -> Iterator[Dataset]:
    """A data set that lasts as long as the block. The notes on how it was read go to standard error."""
    with client.borrow(file, **options) as dataset:
        for note in dataset.notes:
            print_message(f"{file.name}: {in_cli_terms(note)}")
        yield dataset
