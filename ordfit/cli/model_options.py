"""The options that describe a model, and the request's fields that they become."""

from typing import Annotated, Any

import typer

from ordfit.cli import options
from ordfit.cli.errors import CommandError
from ordfit.cli.options import given, option
from ordfit.client import options as types
from ordfit.client.data_levels import column_names

MODEL, SURVEY, TESTS, SAMPLER = "Model", "Survey design (with --method ml)", "Tests and validation", "Sampler"

Levels = Annotated[
    list[str] | None,
    option(
        "A column's values in order, as in rating=poor,fair,good. A text response needs this, and a "
        "predictor's first level is its reference. Repeat for more columns.",
        MODEL,
        metavar="COLUMN=A,B,C",
    ),
]
Contrasts = Annotated[
    list[str] | None,
    option("A factor's coding, treatment or sum: site=sum. Repeat for more.", MODEL, metavar="COLUMN=CODING"),
]
Family = Annotated[
    types.Family | None,
    option("cumulative, sratio, cratio or acat.", MODEL, metavar="NAME", show_default="cumulative"),
]
Link = Annotated[
    types.Link | None,
    option("logit, probit, cloglog, loglog or cauchit.", MODEL, metavar="NAME", show_default="logit"),
]
Method = Annotated[
    types.Method | None, option("Bayesian, or maximum likelihood.", MODEL, show_default="nuts")
]
Priors = Annotated[
    list[str] | None,
    option("For a class or a parameter: 'b=normal(0, 1)'. Repeat for more.", MODEL, metavar="NAME=PRIOR"),
]
Thresholds = Annotated[
    types.Thresholds | None,
    option("flexible, equidistant or symmetric.", MODEL, metavar="SPACING", show_default="flexible"),
]
Missing = Annotated[
    types.Missing | None,
    option("What to do with incomplete rows. See also --missing-values.", MODEL, show_default="refuse"),
]
MissingValues = Annotated[
    list[str] | None,
    option(
        "The values that mean missing in a column, as in rating=8,9. With none, as in rating=, its values "
        "are all real. Repeat for more columns.",
        MODEL,
        metavar="COLUMN=A,B",
    ),
]
Keep = Annotated[
    list[str] | None,
    option("Store another column, to check the fit by it later. Repeat for more.", MODEL, metavar="COLUMN"),
]
NoCenter = Annotated[
    bool, option("Put the threshold prior at zero, not at the predictors' means.", MODEL, "--no-center")
]
Weights = Annotated[str | None, option("The column of counts.", MODEL, metavar="COLUMN")]
Disc = Annotated[str | None, option("Terms of the discrimination model.", MODEL, metavar="TERMS")]
ThresholdsBy = Annotated[str | None, option("Give each level its own thresholds.", MODEL, metavar="COLUMN")]
LevelsBy = Annotated[
    list[str] | None,
    option("The categories of one level of --thresholds-by. Repeat for more.", MODEL, metavar="LEVEL=A,B,C"),
]
Quadrature = Annotated[
    int | None, option("With ml and group terms, the points of quadrature. 1 is Laplace.", MODEL, metavar="N")
]
Interval = Annotated[float | None, option("The intervals' width.", MODEL, show_default="0.95")]
Stack = Annotated[
    str | None, option("Item columns to stack into the formula's response.", MODEL, metavar="A,B,C")
]
StackItem = Annotated[
    str | None, option("The new column of items' names.", MODEL, metavar="COLUMN", show_default="item")
]
StackRespondent = Annotated[
    str | None, option("The column of respondents.", MODEL, metavar="COLUMN", show_default="respondent")
]

SurveyWeights = Annotated[str | None, option("Sampling weights, on any scale.", SURVEY, metavar="COLUMN")]
Strata = Annotated[str | None, option("The strata.", SURVEY, metavar="COLUMN")]
Cluster = Annotated[
    str | None, option("The clusters. Alone, it gives robust errors.", SURVEY, metavar="COLUMN")
]
Fpc = Annotated[str | None, option("Each stratum's population, or share sampled.", SURVEY, metavar="COLUMN")]

TestParallel = Annotated[bool, option("With ml, test parallel slopes.", TESTS, "--test-parallel")]
TestTerms = Annotated[
    types.TermTests | None,
    option("wald, or with ml likelihood_ratio.", TESTS, metavar="NAME", show_default="wald"),
]
CrossValidate = Annotated[bool, option("Score the model on held-out folds.", TESTS, "--cv")]
CvFolds = Annotated[int | None, option("How many folds.", TESTS, show_default="10")]
CvBy = Annotated[str | None, option("Hold out this column's levels whole.", TESTS, metavar="COLUMN")]
CvSeed = Annotated[int | None, option("The same seed gives the same folds.", TESTS)]

_AS_THEY_ARE = (
    *("family", "link", "method", "weights", "disc", "thresholds", "thresholds_by", "quadrature", "missing"),
    *("keep", "prior_only", "test_parallel", "test_terms", "interval", "name"),
)


def model_fields(context: typer.Context, formula: str) -> dict[str, Any]:
    """From those of these options that the command has, and that the user set."""

    def texts(name: str) -> list[str]:
        return given(context, name).get(name, [])

    def under(prefix: str, *names: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): value for name, value in given(context, *names).items()}

    validation = under("cv_", "cv_folds", "cv_by", "cv_seed")
    stack = under("stack_", "stack_item", "stack_respondent")
    if columns := context.params.get("stack"):
        stack["columns"] = [*map(str, options.parse_labels(columns))]
    elif stack:
        raise CommandError("Name the item columns too, as in --stack q1,q2,q3.")
    fields = given(context, *_AS_THEY_ARE) | {
        "levels": options.parse_levels(texts("levels"), response=next(iter(column_names(formula)), "")),
        "levels_by": options.parse_lists("--levels-by", texts("levels_by"), "q1=1,2,3"),
        "contrasts": options.parse_pairs("--contrasts", texts("contrasts"), "site=sum", last=True),
        "priors": options.parse_pairs("--prior", texts("prior"), "b=normal(0, 1)", last=True),
        "missing_values": options.parse_lists("--missing-values", texts("missing_values"), "age=-99"),
        "survey": under("survey_", "survey_weights", "strata", "cluster", "fpc"),
        "stack": stack,
        "sampler": given(
            context, "algorithm", "seed", "chains", "draws", "warmup", "adapt_delta", "max_treedepth"
        ),
        "tags": texts("tag"),
    }
    fields = {name: value for name, value in fields.items() if value not in ({}, [])}
    if validation or context.params.get("cv"):
        fields["cross_validation"] = validation
    return fields | ({"center": False} if context.params.get("no_center") else {})
