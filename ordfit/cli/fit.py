"""`ordfit fit`: from a file to a table of estimates."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from ordfit.cli import model_options as model
from ordfit.cli import options
from ordfit.cli.connection import connected, uploaded
from ordfit.cli.errors import EXIT_CODES_HELP, CommandError, handle_errors
from ordfit.cli.model_options import MODEL, SAMPLER
from ordfit.cli.options import option
from ordfit.cli.output import show_new
from ordfit.client import Batch, Fit, Job

app = typer.Typer()


@app.command(rich_help_panel=options.PANEL, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def fit(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, xlsx, Parquet, JSON, SPSS, Stata or SAS.", readable=False)
    ],
    formula: Annotated[str, typer.Argument(help='Such as "rating ~ temperature + (1 | judge)".')],
    levels: model.Levels = None,
    contrasts: model.Contrasts = None,
    family: model.Family = None,
    link: model.Link = None,
    method: model.Method = None,
    weights: model.Weights = None,
    prior: model.Priors = None,
    disc: model.Disc = None,
    thresholds: model.Thresholds = None,
    thresholds_by: model.ThresholdsBy = None,
    levels_by: model.LevelsBy = None,
    quadrature: model.Quadrature = None,
    missing: model.Missing = None,
    missing_values: model.MissingValues = None,
    keep: model.Keep = None,
    no_center: model.NoCenter = False,
    prior_only: Annotated[bool, option("Sample the prior.", MODEL, "--prior-only")] = False,
    interval: model.Interval = None,
    stack: model.Stack = None,
    stack_item: model.StackItem = None,
    stack_respondent: model.StackRespondent = None,
    split_by: Annotated[str | None, option("Fit each value of a column.", MODEL, metavar="COLUMN")] = None,
    survey_weights: model.SurveyWeights = None,
    strata: model.Strata = None,
    cluster: model.Cluster = None,
    fpc: model.Fpc = None,
    test_parallel: model.TestParallel = False,
    test_terms: model.TestTerms = None,
    cv: model.CrossValidate = False,
    cv_folds: model.CvFolds = None,
    cv_by: model.CvBy = None,
    cv_seed: model.CvSeed = None,
    algorithm: Annotated[
        Literal["nuts", "auto"] | None,
        option("auto is much faster on large data, and as exact.", SAMPLER, show_default="nuts"),
    ] = None,
    seed: Annotated[int | None, option("The same seed gives the same draws.", SAMPLER)] = None,
    chains: Annotated[int | None, option("How many chains.", SAMPLER, show_default="4")] = None,
    draws: Annotated[int | None, option("Draws kept in each chain.", SAMPLER, show_default="1000")] = None,
    warmup: Annotated[int | None, option("Iterations that tune each chain.", SAMPLER)] = None,
    adapt_delta: Annotated[float | None, option("The target acceptance rate.", SAMPLER)] = None,
    max_treedepth: Annotated[int | None, option("The log2 of the most steps in a draw.", SAMPLER)] = None,
    as_json: options.AsJson = False,
    report: options.Report = None,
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
    """Fit an ordinal model to a file, and print its estimates. Ctrl-C cancels the fit.

    ordfit fit wine.csv "rating ~ temperature + (1 | judge)" --levels temperature=low,high --report wine.html
    """
    options.check_paths(file, report, output)
    if report and split_by is not None:
        raise CommandError("A report is of one fit. Get a split's with `ordfit show JOB --report`.")
    options.check_waiting(no_wait, report, output)
    fields = model.model_fields(context, formula)
    with connected(url, data_dir, may_start=not no_wait) as client, ExitStack() as exits:
        with uploaded(client, file, options.file_options(context)) as dataset:
            if split_by is None:
                submitted: Job[Fit] | Batch = client.submit(formula, dataset, **fields)
            else:
                submitted = client.submit_split(formula, dataset, split_by, **fields)
            exits.enter_context(submitted.cancel_on_interrupt())  # before the data set is deleted
        show_new(submitted, no_wait, as_json, report, output)
