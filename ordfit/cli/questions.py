"""The commands that question a finished fit: effects, test, check and covariance."""

from typing import Annotated, Any, get_args

import typer

from ordfit.cli import options
from ordfit.cli.connection import asking, connected
from ordfit.cli.errors import EXIT_CODES_HELP, CommandError, handle_errors
from ordfit.cli.options import QUESTIONS, given, option
from ordfit.cli.output import show_answer
from ordfit.client import answer_summaries, result_frames, summaries
from ordfit.client import options as types
from ordfit.client.lazy_polars import pl
from ordfit.client.text_tables import Block
from ordfit.client.transport import Json

app = typer.Typer()

WHERE, CONTRASTS = "Where", "Contrasts"

At = Annotated[
    list[str] | None,
    option(
        "Hold a predictor here, not at its mean or first level. Repeat for more.",
        WHERE,
        metavar="COLUMN=VALUE",
    ),
]
Average = Annotated[bool, option("Average over the fitted rows.", WHERE, "--average")]
Balanced = Annotated[bool, option("Average equally over the other factors' levels.", WHERE, "--balanced")]
Measure = Annotated[
    types.Measure | None,
    option(
        "difference, ratio, odds_ratio, superiority or win_odds.",
        CONTRASTS,
        metavar="NAME",
        show_default="difference",
    ),
]
Adjust = Annotated[types.Adjustment | None, option("Of the p-values. Pairwise ones get tukey.", CONTRASTS)]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--parameter", help="A name, or a class such as b. Repeat for more.", metavar="NAME"),
]


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def effects(
    context: typer.Context,
    job: options.FitId,
    along: Annotated[
        list[str] | None,
        option(
            "A predictor to vary, with or without values: dose=1,2,4. At most twice.", WHERE, metavar="COLUMN"
        ),
    ] = None,
    at: At = None,
    average: Average = False,
    balanced: Balanced = False,
    points: Annotated[int | None, option("The values in a number's grid.", WHERE)] = None,
    contrast: Annotated[
        list[str] | None,
        option(
            "Compare two values, arm=old,new; each level with the first, arm=reference; or all pairs, arm.",
            CONTRASTS,
            metavar="COLUMN=A,B",
        ),
    ] = None,
    interaction: Annotated[
        bool, option("With two --contrast, the difference of differences.", CONTRASTS, "--interaction")
    ] = False,
    measure: Measure = None,
    adjust: Adjust = None,
    scale: options.Scale = None,
    probs: options.Probs = None,
    cuts: options.Cuts = None,
    groups: options.Groups = None,
    as_json: options.AsJson = False,
    output: options.Output = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Predictions along predictors, and contrasts between their values.

    ordfit effects JOB --contrast arm=placebo,new --scale exceedance --measure ratio --average
    """
    options.check_paths(None, None, output)
    if average and balanced:
        raise CommandError("Give --average or --balanced, not both.")
    varied = {name: values or None for name, values in options.parse_named("--along", along or ()).items()}
    compared = options.parse_named("--contrast", contrast or ())
    asked = given(context, "points", "interaction", "measure", "adjust", "scale", "probs", "cuts", "groups")
    asked |= {
        "average": "balanced" if balanced else average,
        "at": options.parse_pairs("--at", at or (), "temperature=high"),
        "contrast": {name: _compared(values) for name, values in compared.items()},
    }
    with connected(url, data_dir) as client, asking(client, job) as fit:
        answer = fit.effects_document(varied, **asked)
        show_answer(answer, answer_summaries.effects_summary, as_json, output, result_frames.effects_frame)


def _compared(values: list[Any]) -> Any:
    if not values:
        return "pairwise"
    return values[0] if len(values) == 1 and values[0] in get_args(types.Scheme) else values


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def test(
    job: options.FitId,
    hypotheses: Annotated[
        list[str] | None, typer.Argument(help='Such as "b\\[a] = b\\[b]". With none, each term is tested.')
    ] = None,
    joint: Annotated[bool, typer.Option("--joint", help="Also test all the hypotheses at once.")] = False,
    as_json: options.AsJson = False,
    output: options.Output = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Test each term of a fit, or hypotheses about its parameters.

    ordfit test JOB "exp(b\\[arm=new]) > 1.2"
    """
    options.check_paths(None, None, output)
    if joint and not hypotheses:
        raise CommandError("--joint tests several hypotheses at once. Give them after the job.")
    with connected(url, data_dir) as client, asking(client, job) as fit:
        if hypotheses:
            found = fit.hypotheses(hypotheses, joint=joint)
            show_answer(
                found.document, answer_summaries.hypotheses_summary, as_json, output, lambda _: found.table()
            )
            return
        if not (fit.result.term_tests or fit.result.intraclass_correlations):
            raise CommandError("This fit has no tests of terms. Give a hypothesis about its parameters.")
        answer = {name: fit.document["result"][name] for name in ("term_tests", "intraclass_correlations")}
        blocks: list[Block] = [
            *summaries.term_tests_summary(fit.result),
            *summaries.intraclass_summary(fit.result),
        ]
        show_answer(answer, lambda _: blocks, as_json, output, lambda _: fit.term_tests())


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def check(
    context: typer.Context,
    job: options.FitId,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column of the model, or of --keep.")
    ] = None,
    bins: Annotated[int | None, typer.Option(help="The most bins for a number.", show_default="10")] = None,
    draws: Annotated[int | None, typer.Option(help="The most data sets to replicate.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same replicates.")] = None,
    as_json: options.AsJson = False,
    output: options.Output = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Set the observed share of each category beside the shares that the model replicates."""
    options.check_paths(None, None, output)
    with connected(url, data_dir) as client, asking(client, job) as fit:
        answer = fit.check_document(by, **given(context, "bins", "draws", "seed"))
        show_answer(answer, answer_summaries.check_summary, as_json, output, _check_table)


def _check_table(answer: Json) -> "pl.DataFrame":
    """CSV has no lists, and a bin's label already gives its range."""
    return result_frames.check_frame(answer).drop("range", strict=False)


@app.command(rich_help_panel=QUESTIONS, epilog=EXIT_CODES_HELP, no_args_is_help=True)
@handle_errors()
def covariance(
    job: options.FitId,
    parameters: Parameters = None,
    as_json: options.AsJson = False,
    output: options.Output = None,
    url: options.Url = None,
    data_dir: options.DataDir = None,
) -> None:
    """Print the covariance of the estimates."""
    options.check_paths(None, None, output)
    with connected(url, data_dir) as client, asking(client, job) as fit:
        answer = fit.covariance_document(*parameters or ())
        show_answer(
            answer, answer_summaries.covariance_summary, as_json, output, result_frames.covariance_frame
        )
