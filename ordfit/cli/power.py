"""`ordfit power`: how many observations a study needs."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ordfit.cli import model_options as model
from ordfit.cli import options
from ordfit.cli.connection import connected, find_fit, uploaded
from ordfit.cli.errors import EXIT_CODES_HELP, CommandError, handle_errors, print_message
from ordfit.cli.options import OUTPUT, given, option
from ordfit.cli.output import show_new
from ordfit.client import options as types
from ordfit.client.file_formats import PLOT_FORMATS

app = typer.Typer()

STUDY = "The study"


@app.command(rich_help_panel=options.PANEL, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def power(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            metavar="JOB|FILE", help="A fit's id or name; or a file of predictors, before a formula."
        ),
    ],
    hypothesis: Annotated[str, option('Such as "b\\[arm=new] = 0".', STUDY)],
    sizes: Annotated[str, option("The sizes to try.", STUDY, metavar="100,200,400")],
    formula: Annotated[str | None, typer.Argument(help='Such as "relief ~ arm".')] = None,
    parameter: Annotated[
        list[str] | None,
        option(
            "A true value. Repeat for each, or for those of a fit to change.", STUDY, metavar="NAME=VALUE"
        ),
    ] = None,
    group: Annotated[str | None, option("The grouping whose levels the sizes count.", STUDY)] = None,
    replicates: Annotated[int | None, option("The studies to simulate at each size.", STUDY)] = None,
    alpha: Annotated[float | None, option("The test's level.", STUDY, show_default="0.05")] = None,
    target: Annotated[float | None, option("The power to reach.", STUDY, show_default="0.8")] = None,
    seed: Annotated[int | None, option("The same seed gives the same answer.", STUDY)] = None,
    method: Annotated[types.Method | None, option("Of each fit: the job's own, or ml.", model.MODEL)] = None,
    levels: model.Levels = None,
    contrasts: model.Contrasts = None,
    family: model.Family = None,
    link: model.Link = None,
    weights: model.Weights = None,
    prior: model.Priors = None,
    disc: model.Disc = None,
    thresholds: model.Thresholds = None,
    thresholds_by: model.ThresholdsBy = None,
    levels_by: model.LevelsBy = None,
    quadrature: model.Quadrature = None,
    missing: model.Missing = None,
    missing_values: model.MissingValues = None,
    interval: model.Interval = None,
    as_json: options.AsJson = False,
    output: options.Output = None,
    plot: Annotated[
        Path | None, option("Draw the power curve, as .svg, .png or .pdf.", OUTPUT, metavar="FILE")
    ] = None,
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
    """Find the power at several sizes, by simulating studies like a fit or a file. Ctrl-C cancels the job.

    ordfit power JOB --hypothesis "b\\[arm=new] = 0" --sizes 100,200,400 --parameter "b\\[arm=new]=0.5"
    """
    file = None if formula is None else Path(source)
    if file is None and Path(source).is_file() and Path(source).suffix:
        raise CommandError("After a file, give the formula.")
    options.check_paths(file, None, output)
    options.check_waiting(no_wait, output, plot)
    if plot is not None:
        options.check_writable(plot, PLOT_FORMATS, "--plot")
    pairs = options.parse_pairs("--parameter", parameter or (), "b[arm=new]=0.5", last=True)
    try:
        truth, tried = {key: float(value) for key, value in pairs.items()}, [*map(int, sizes.split(","))]
    except ValueError:
        raise CommandError("Write numbers, as in --sizes 100,200 and --parameter 'b[arm=new]=0.5'.") from None
    asked = model.model_fields(context, formula or "")
    asked["sizes"] = tried
    asked |= given(context, "hypothesis", "group", "replicates", "alpha", "target", "seed")
    asked.pop("sampler", None)  # --seed is the simulation's
    with connected(url, data_dir, may_start=not no_wait) as client, ExitStack() as exits:
        if file is None or formula is None:
            submitted = client.submit_power(find_fit(client, source), None, truth or None, **asked)
        else:
            with uploaded(client, file, options.file_options(context)) as dataset:
                submitted = client.submit_power(formula, dataset, truth, **asked)
        exits.enter_context(submitted.cancel_on_interrupt())
        show_new(submitted, no_wait, as_json, None, output)
        if plot is not None:
            submitted.result().plot().save(plot)
            print_message(f"Wrote {plot}")
