"""The commands for jobs that have been submitted: jobs, show, cancel, predict and compare."""

from functools import partial
from http import HTTPStatus
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from ordfit.cli import options
from ordfit.cli.connection import asking, connected, find_fit, find_job, uploaded
from ordfit.cli.errors import EXIT_CODES_HELP, CommandError, ExitCode, handle_errors, print_message
from ordfit.cli.options import PANEL
from ordfit.cli.output import predictions_summary, print_json, show_answer, show_jobs, show_submission
from ordfit.client import Batch, Client, Job, ServiceError
from ordfit.client.records import Kind, Status
from ordfit.client.result_frames import prediction_frame

app = typer.Typer()

AnyId = Annotated[str, typer.Argument(metavar="ID", help="A job's id or name, or a batch's id.")]


@app.command(rich_help_panel=PANEL)
@handle_errors()
def jobs(
    status: Annotated[Status | None, typer.Option(help="Only jobs in this state.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only jobs with this tag.")] = None,
    name: Annotated[str | None, typer.Option(help="Only jobs with this name.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="Only this batch's jobs.")] = None,
    kind: Annotated[Kind | None, typer.Option(help="Only jobs of this kind.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most to list.")] = 20,
    as_json: options.AsJson = False,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """List your jobs, newest first."""
    with connected(url, data_dir) as client:
        listed = client.jobs(status=status, tag=tag, name=name, batch=batch, kind=kind)
        found = [job.document for job in islice(listed, limit + 1)]
        if as_json:
            print_json({"items": found[:limit]})
        elif found:
            show_jobs(found[:limit])
        if not found or len(found) > limit:
            print_message("There are more: raise --limit." if found else "There are no such jobs.")


@app.command(rich_help_panel=PANEL, epilog=EXIT_CODES_HELP)
@handle_errors()
def show(
    id: AnyId,
    wait: Annotated[bool, typer.Option("--wait", help="Until it ends. Ctrl-C leaves it running.")] = False,
    as_json: options.AsJson = False,
    report: options.Report = None,
    output: options.Output = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Print a job's result or a batch's table, as the command that started it does."""
    options.check_paths(None, report, output)
    with connected(url, data_dir) as client:
        submitted = _find(client, id)
        if report and isinstance(submitted, Batch):
            raise CommandError(f"A report is of one job. `ordfit jobs --batch {id}` lists them.")
        if report and isinstance(submitted, Job) and submitted.kind != "fit":
            raise CommandError(f"A report is of a fit, and this is a {submitted.kind} job.")
        show_submission(submitted.wait() if wait else submitted, as_json, report, output)


@app.command(rich_help_panel=PANEL)
@handle_errors()
def cancel(
    id: AnyId, as_json: options.AsJson = False, url: options.Url = None, data_dir: options.DataDir = None
) -> None:
    """Stop a job, or a batch's unfinished jobs. Whatever has ended stays as it is."""
    with connected(url, data_dir) as client:
        submitted = _find(client, id).cancel()
        if as_json:
            print_json(submitted.document)
        elif isinstance(submitted, Job):
            verb = "is" if submitted.status == "cancelled" else "had already"
            typer.echo(f"Job {submitted.id} {verb} {submitted.status}.")
        else:
            typer.echo(f"Batch {submitted.id}: {submitted.counts_text}.")


@app.command(rich_help_panel=options.QUESTIONS, epilog=EXIT_CODES_HELP)
@handle_errors()
def predict(
    context: typer.Context,
    job: options.FitId,
    file: Annotated[Path | None, typer.Argument(help="The rows, in any file that `fit` reads.")] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="One row, in place of a file. Repeat for each predictor."),
    ] = None,
    scale: options.Scale = None,
    probs: options.Probs = None,
    cuts: options.Cuts = None,
    groups: options.Groups = None,
    as_json: options.AsJson = False,
    output: options.Output = None,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    na: options.Markers = None,
    header_row: options.HeaderRow = None,
    first_row: options.FirstRow = None,
    last_row: options.LastRow = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Predict new rows from a job, with no refit.

    ordfit predict JOB --at temperature=high --at contact=no
    """
    if (file is None) == (at is None):
        raise CommandError("Give either a file of rows, or one row as --at COLUMN=VALUE.")
    options.check_paths(file, None, output)
    row = options.parse_pairs("--at", at or (), "temperature=high")
    asked = options.given(context, "scale", "probs", "cuts", "groups")
    reading = options.file_options(context)
    if reading and file is None:
        raise CommandError("The options for reading a file do not apply to --at. Leave them out.")
    with connected(url, data_dir) as client, asking(client, job) as fit:
        if file is None:
            answer = fit.predictions([row], **asked)
        else:
            with uploaded(client, file, reading) as dataset:
                answer = fit.predictions(dataset, **asked)
        show_answer(answer, predictions_summary, as_json, output, partial(prediction_frame, first_row=1))


@app.command(rich_help_panel=PANEL, epilog=EXIT_CODES_HELP)
@handle_errors()
def compare(
    jobs: Annotated[list[str], typer.Argument(help="The ids or names of two or more fits to the same data.")],
    criterion: Annotated[str | None, typer.Option(help="cv, or the method's own: elpd or aic.")] = None,
    as_json: options.AsJson = False,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Rank fits, best first: by cross-validation if all share their folds, or else by LOO or by AIC."""
    with connected(url, data_dir) as client:
        comparison = client.compare((find_fit(client, job) for job in jobs), criterion=criterion)
        if as_json:
            print_json(comparison.document)
        else:
            typer.echo(repr(comparison))
        if any(warning.code == "not_converged" for warning in comparison.warnings):
            raise typer.Exit(ExitCode.NOT_CONVERGED)


def _find(client: Client, id: str) -> Job[Any] | Batch:
    try:
        return find_job(client, id) or client.batch(id)
    except ServiceError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    raise CommandError(f"There is no job or batch {id!r} at {client.url}. `ordfit jobs` lists them.")
