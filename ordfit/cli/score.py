"""`ordfit score`: a fit's predictions for a table of any length, or its accuracy on one."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ordfit.cli import options
from ordfit.cli.connection import asking, connected, uploaded
from ordfit.cli.errors import EXIT_CODES_HELP, CommandError, handle_errors
from ordfit.cli.options import OUTPUT, QUESTIONS, given, option
from ordfit.cli.output import show_answer, show_new
from ordfit.client.answer_summaries import scores_summary

app = typer.Typer()


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def score(
    context: typer.Context,
    job: options.FitId,
    file: Annotated[Path, typer.Argument(help="The rows, in any file that `fit` reads.", readable=False)],
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="The rows have responses: say how well they are predicted.")
    ] = False,
    scale: options.Scale = None,
    probs: options.Probs = None,
    cuts: options.Cuts = None,
    groups: options.Groups = None,
    id_columns: Annotated[
        list[str] | None,
        option("A column to copy to the output. Repeat for more.", OUTPUT, "--id", metavar="COLUMN"),
    ] = None,
    no_intervals: Annotated[bool, option("Write the estimates alone.", OUTPUT, "--no-intervals")] = False,
    as_json: options.AsJson = False,
    output: options.Output = None,
    name: options.Name = None,
    tag: options.Tags = None,
    no_wait: options.NoWait = False,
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
    """Predict every row of a file. A row that cannot be scored gets its reason. Ctrl-C cancels the job.

    ordfit score JOB patients.csv --id patient -o scored.csv
    """
    options.check_paths(file, None, output)
    options.check_waiting(no_wait, output)
    asked = given(context, "scale", "probs", "cuts", "id_columns", "name")
    asked |= ({"tags": tag} if tag else {}) | ({"intervals": False} if no_intervals else {})
    if evaluate and (asked or no_wait):
        raise CommandError(
            "--evaluate writes no predictions and starts no job, so of their options it takes only --groups."
        )
    with (
        connected(url, data_dir, may_start=not no_wait) as client,
        asking(client, job) as fit,
        ExitStack() as exits,
    ):
        with uploaded(client, file, options.file_options(context)) as dataset:
            if evaluate:
                found = fit.scores(dataset, groups=groups)
                show_answer(found.document, scores_summary, as_json, output, lambda _: found.table())
                return
            submitted = client.submit_score(fit, dataset, **asked, **given(context, "groups"))
            exits.enter_context(submitted.cancel_on_interrupt())  # before the data set is deleted
        show_new(submitted, no_wait, as_json, None, output)
