"""The commands that make things for a paper: plot and table."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ordfit.cli import options, questions
from ordfit.cli.connection import asking, connected, find_job, uploaded
from ordfit.cli.errors import EXIT_CODES_HELP, CommandError, handle_errors, print_message
from ordfit.cli.options import QUESTIONS, given, option
from ordfit.cli.questions import CONTRASTS, WHERE
from ordfit.client import options as types
from ordfit.client.file_formats import PAPER_FORMATS, PLOT_FORMATS
from ordfit.client.text_tables import printable

app = typer.Typer()

LOOK = "Appearance"
_KINDS = (
    "intervals, forest, effects, contrasts, bands, curves, shift, observed, check, calibration, latent, "
    "ridge, trace, histogram, energy or pareto_k. For a power job, power."
)
_PASSED_ON = (
    *("parameters", "along", "by", "group", "truth", "at", "groups", "scale", "probs", "measure"),
    *("average", "title", "caption", "x_label", "y_label", "legend_title", "width"),
)

Title = Annotated[str | None, option("In place of its own. '' removes it.", LOOK)]


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def plot(
    context: typer.Context,
    job: options.FitId,
    kind: Annotated[str | None, typer.Argument(help=_KINDS, show_default="intervals")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="As .svg, .png, .pdf or .json.", show_default="KIND.svg"
        ),
    ] = None,
    parameters: questions.Parameters = None,
    group: Annotated[str | None, typer.Option(help="The grouping whose random effects to show.")] = None,
    truth: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A true value to draw in.")
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Held-out rows, for calibration.")] = None,
    along: Annotated[str | None, option("The predictor on the axis.", WHERE, metavar="COLUMN")] = None,
    by: Annotated[str | None, option("A panel or a bar for each value.", WHERE, metavar="COLUMN")] = None,
    at: questions.At = None,
    average: questions.Average = False,
    contrast: Annotated[
        str | None, option("Of --along: pairwise, reference, or two values.", CONTRASTS, metavar="A,B")
    ] = None,
    measure: questions.Measure = None,
    scale: options.Scale = None,
    probs: options.Probs = None,
    groups: options.Groups = None,
    title: Title = None,
    caption: Title = None,
    x_label: Title = None,
    y_label: Title = None,
    legend_title: Title = None,
    width: Annotated[int | None, option("In pixels, or points in a PDF.", LOOK)] = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Draw a plot into a file.

    ordfit plot JOB effects --along dose --by arm -o effects.pdf
    """
    options.check_paths(data, None, None)
    if output is not None:
        options.check_writable(output, PLOT_FORMATS, "--output")
    if data is not None and kind != "calibration":
        raise CommandError("Only the plot `calibration` takes --data.")
    asked = given(context, *_PASSED_ON)
    if contrast is not None:
        asked["contrast"] = options.parse_labels(contrast)
    with connected(url, data_dir) as client, ExitStack() as stack:
        found = find_job(client, job)
        if found is not None and found.kind == "power" and kind in (None, "power"):
            drawn = found.result().plot(**asked)
        elif data is None:
            drawn = stack.enter_context(asking(client, job)).plot(kind or "intervals", **asked)
        else:
            fit = stack.enter_context(asking(client, job))
            dataset = stack.enter_context(uploaded(client, data, {}))
            drawn = fit.scores(dataset, groups=asked.pop("groups", None)).plot(**asked)
        output = output or Path(f"{drawn.kind}.svg")
        drawn.save(output)
        print_message(f"Wrote {output}")


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def table(
    context: typer.Context,
    job: options.FitId,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="As .md, .tex, .html or .csv.")
    ] = None,
    format: Annotated[types.PaperFormat | None, typer.Option(help="Else the file's, or markdown.")] = None,
    parameters: questions.Parameters = None,
    digits: Annotated[int | None, option("Decimal places.", LOOK)] = None,
    title: Title = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Print the estimates as a table for a paper."""
    if output is not None:
        options.check_writable(output, PAPER_FORMATS, "--output")
    with connected(url, data_dir) as client, asking(client, job) as fit:
        text = fit.table(output, **given(context, "format", "parameters", "digits", "title"))
        if output is None:
            typer.echo("\n".join(map(printable, text.rstrip("\n").split("\n"))))
        else:
            print_message(f"Wrote {output}")
