"""The printed summary of a fit, for a terminal and a notebook alike."""

import math
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import asdict

from ordfit.client.answer_summaries import (
    JOINT_TEST_COLUMNS,
    estimate_cells,
    joint_test_cells,
    notes_on,
    scores_summary,
)
from ordfit.client.records import Model, Result, Survey
from ordfit.client.result_frames import ESTIMATE_FIELDS
from ordfit.client.text_tables import Block, TextTable, format_number
from ordfit.client.transport import Json
from ordfit.number_formats import format_p_value, format_step

_LARGEST_LOG = 700  # whose exponential a double holds
_MOST_LISTED = 24  # thresholds or categories; of more, only some at each end are printed
_AT_EACH_END = 3
_TEST_METHODS = {"wald": "Wald", "likelihood_ratio": "likelihood-ratio", "posterior_wald": "posterior Wald"}


def parameter_rows(result: Result) -> list[Json]:
    """A flat row for each parameter, with the column names of a batch's table."""
    extra = (
        ["p_value", "infinite"]
        if result.model.method == "ml"
        else ["median", "mcse", "rhat", "ess_bulk", "ess_tail"]
    )
    return [
        {
            "parameter": parameter.name,
            **{name: getattr(parameter, name) for name in ("label", *ESTIMATE_FIELDS, *extra)},
            "odds_ratio": parameter.odds_ratio and parameter.odds_ratio.estimate,
            "odds_ratio_lower": parameter.odds_ratio and parameter.odds_ratio.lower,
            "odds_ratio_upper": parameter.odds_ratio and parameter.odds_ratio.upper,
            "odds_ratio_step": parameter.odds_ratio and parameter.odds_ratio_step,
            "meaning": parameter.meaning,
        }
        for parameter in result.parameters
    ]


def estimates_table(rows: Iterable[Json], keys: Sequence[str] = ()) -> TextTable:
    """`rows` come from `parameter_rows`, or from a batch's table, where the `keys` tell the jobs apart."""
    labels = [*keys, "parameter", "label"]
    cells = [
        [
            *("" if row[name] is None else str(row[name]) for name in labels),
            *estimate_cells(row),
            # By the delta method, an odds ratio's standard error is the ratio times that of its logarithm.
            _odds_ratio(row),
            format_p_value(row.get("p_value")),
            format_number(row.get("rhat")),
            format_number(row.get("ess_bulk"), decimals=0),
        ]
        for row in rows
    ]
    return TextTable([*labels, *ESTIMATE_FIELDS, "odds ratio", "p", "R-hat", "ESS"], cells, len(labels))


def _odds_ratio(row: Json) -> str:
    """For a step of a sensible size, such as `1.372 per 10,000`."""
    step = row.get("odds_ratio_step")
    if step is None or row["estimate"] is None or step * row["estimate"] > _LARGEST_LOG:
        return ""
    ratio = math.exp(step * row["estimate"])
    return format_number(ratio, min(ratio, 1) * step * (row["se"] or 0)) + format_step(step)


def term_test_rows(result: Result) -> list[Json]:
    """A row for each term, and one more for the nonlinear part of a curve."""
    rows = []
    for test in result.term_tests:
        own = asdict(test)
        del own["nonlinear"]
        rows.append({"term": test.term} | own)
        if test.nonlinear:
            rows.append(rows[-1] | asdict(test.nonlinear) | {"term": f"{test.term}: nonlinear part"})
    return rows


def term_tests_summary(result: Result) -> list[Block]:
    rows = term_test_rows(result)
    methods = " and ".join(dict.fromkeys(_TEST_METHODS[row["method"]] for row in rows))
    cells = [[row["term"], *joint_test_cells(row)] for row in rows]
    caption = f"Type II {methods} tests: each term after all the others, except its own interactions."
    notes = notes_on((row["term"], row["note"]) for row in rows)
    return [TextTable(["term", *JOINT_TEST_COLUMNS], cells), [caption, *notes] if rows else []]


def intraclass_summary(result: Result) -> list[Block]:
    found = result.intraclass_correlations
    rows = [[one.group, *estimate_cells(asdict(one))] for one in found]
    return [
        TextTable(["intraclass correlation of", *ESTIMATE_FIELDS], rows),
        notes_on((one.group, one.note) for one in found),
    ]


def fit_summary(job_id: str, result: Result, reword: Callable[[str], str] = str) -> list[Block]:
    """`reword` rewrites the advice in notes and warnings, as the command line does to name its options."""
    tests = []
    for test in result.parallel_test or ():
        p_values = map(format_p_value, (test.p_value, test.adjusted_p_value))
        tests.append(
            [test.term, test.reason or "", format_number(test.statistic), str(test.df or ""), *p_values]
        )
    return [
        _heading(result),
        *_estimates(result),
        *(term_tests_summary(result) if _term_tests_say_more(result) else ()),
        TextTable(["parallel slopes of", "not tested", "chi-square", "df", "p", "adjusted p"], tests, 2),
        *(scores_summary(result.cv) if result.cv else ()),
        [*_fit_statistics(result), f"Job {job_id}"],
        [f"Note: {reword(note)}" for note in result.model.notes],
        [f"Warning: {reword(warning.message)}" for warning in result.warnings],
    ]


def _estimates(result: Result) -> list[Block]:
    rows = parameter_rows(result)
    thresholds = sum(row["parameter"].startswith("threshold[") for row in rows)
    if thresholds <= _MOST_LISTED:
        return [estimates_table(rows)]
    hidden = f"Of {thresholds:,} thresholds, only the first and the last {_AT_EACH_END} are printed."
    return [estimates_table(rows[:_AT_EACH_END] + rows[thresholds - _AT_EACH_END :]), [hidden]]


def _term_tests_say_more(result: Result) -> bool:
    """The Wald test of a single coefficient only repeats its row of the estimates."""
    return any(test.df != 1 or test.method == "likelihood_ratio" for test in result.term_tests)


def _categories(model: Model) -> str:
    labels = [*map(str, model.categories)]
    if model.distinct_values is not None:
        return (
            f"A continuous response with {model.distinct_values:,} values, shown by {len(labels)} intervals"
        )
    if len(labels) <= _MOST_LISTED:
        return f"Categories: {' < '.join(labels)}"
    return f"{len(labels):,} categories: {' < '.join([*labels[:_AT_EACH_END], '…', *labels[-_AT_EACH_END:]])}"


def _design(survey: Survey) -> str:
    parts = [
        survey.weights and f"weights in {survey.weights}",
        survey.strata and f"{survey.stratum_count:,} strata of {survey.strata}",
        survey.cluster and f"{survey.cluster_count:,} clusters of {survey.cluster}",
        survey.fpc and f"fpc in {survey.fpc}",
        f"{survey.df:,} degrees of freedom",
    ]
    return f"Survey design: {', '.join(filter(None, parts))}"


def _heading(result: Result) -> list[str]:
    model = result.model
    sampler = "Metropolis chains" if result.diagnostics.algorithm == "metropolis" else "NUTS"
    method = (
        "maximum likelihood" if model.method == "ml" else "the prior alone" if model.prior_only else sampler
    )
    groups = "".join(f", {levels:,} levels of {name}" for name, levels in model.groups.items())
    rows = "" if model.rows in (None, model.observations) else f" from {model.rows:,} rows"
    lines = [
        model.formula,
        f"{model.family} {model.link}, {method}; {model.observations:,} observations{rows}{groups}",
        *([_design(model.survey)] if model.survey else []),
        _categories(model),
    ]
    return (
        lines if result.diagnostics.converged else [*lines, "This fit has NOT CONVERGED. Do not rely on it."]
    )


def _fit_statistics(result: Result) -> Iterable[str]:
    model, diagnostics, loo = result.model, result.diagnostics, result.loo
    yield f"Intervals are {100 * model.interval:g}%. A positive b means higher categories."
    if model.quadrature is not None:
        rule = (
            "Laplace's approximation"
            if model.quadrature == 1
            else f"{model.quadrature}-point adaptive quadrature"
        )
        yield f"The random effects are integrated out by {rule}."
    if model.survey is not None:
        yield "Standard errors are by linearisation, and intervals and p-values from t."
    elif model.method == "ml":
        numbers = (format_number(x, decimals=2) for x in (result.log_likelihood, result.aic, result.bic))
        yield "Log-likelihood {}, AIC {}, BIC {}.".format(*numbers)
    else:
        rhat, ess = format_number(diagnostics.max_rhat), format_number(diagnostics.min_ess_bulk, decimals=0)
        moves = f"{diagnostics.divergences} divergences"
        if diagnostics.acceptance_rate is not None:
            moves = f"{diagnostics.acceptance_rate:.0%} of proposals accepted"
        yield (
            f"{'Converged' if diagnostics.converged else 'Not converged'}: largest R-hat {rhat or '?'}, "
            f"smallest bulk ESS {ess or '?'}, {moves}. Seed {model.seed}."
        )
        if diagnostics.fallback:
            yield f"NUTS ran in place of the faster Metropolis chains. {diagnostics.fallback}"
    if loo and loo.elpd is not None:
        elpd, se, p_loo = (format_number(x, decimals=1) for x in (loo.elpd, loo.se, loo.p_loo))
        yield f"LOO: elpd {elpd} (SE {se}), p_loo {p_loo}."
