"""The printed forms of the answers to questions about a fit, for a terminal and a notebook alike."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ordfit.client.result_frames import CONTRAST_FIELDS, ESTIMATE_FIELDS
from ordfit.client.text_tables import Block, TextTable, format_number
from ordfit.client.transport import Json
from ordfit.number_formats import format_p_value, format_percent

JOINT_TEST_COLUMNS = ["chi-square", "df", "denominator df", "p"]

_BY_ENTRY = (*ESTIMATE_FIELDS, *CONTRAST_FIELDS)
_SCORES = {
    "log_score": ("log score", "higher"),
    "ranked_probability_score": ("ranked probability score", "lower"),
    "accuracy": ("accuracy", "higher"),
    "mean_absolute_error": ("mean absolute error", "lower"),
    "concordance": ("concordance", "higher"),
}
_NO_EFFECT = {"difference": "0", "superiority": "½"}  # and 1 for every ratio
_ADJUSTMENTS = {"holm": "Holm's", "tukey": "Tukey's"}


def estimate_cells(row: Json) -> list[str]:
    """The estimate, its standard error and its interval. A dash is a figure that does not exist."""
    cells = [format_number(row[name], row["se"]) or "-" for name in ESTIMATE_FIELDS]
    if sign := row.get("infinite"):
        cells[0] = cells[ESTIMATE_FIELDS.index("upper" if sign == "+" else "lower")] = f"{sign}inf"
    return cells


def joint_test_cells(test: Json) -> list[str]:
    """Under the headings `JOINT_TEST_COLUMNS`."""
    df, denominator = (test[name] for name in ("df", "denominator_df"))
    degrees = ["" if value is None else f"{round(value, 2):g}" for value in (df, denominator)]
    return [
        format_number(test["statistic"], decimals=2) or "-",
        *degrees,
        format_p_value(test["p_value"]) or "-",
    ]


def notes_on(pairs: Iterable[tuple[str, str | None]]) -> list[str]:
    """Each note once, after the subjects that have it."""
    subjects: dict[str | None, list[str]] = {}
    for subject, note in pairs:
        subjects.setdefault(note, []).append(subject)
    return [
        f"Note: {note}" if len(subjects) == 1 else f"Note on {'; '.join(dict.fromkeys(own))}: {note}"
        for note, own in subjects.items()
        if note
    ]


def model_titles(items: Sequence[Json]) -> dict[str, str]:
    """By job: its name or formula, with as much more as tells it from the others."""
    titles = {item["job"]: item["name"] or item["formula"] for item in items}
    for addition in (" ({family}, {link})", " (job {job})"):
        uses = Counter(titles.values())
        for item in (item for item in items if uses[titles[item["job"]]] > 1):
            titles[item["job"]] += addition.format_map(item)
    return titles


def comparison_summary(document: Json) -> list[Block]:
    labels = ["job", "name", "formula", "family", "link"]
    numbers = ["elpd", "elpd_diff", "se_diff", "p_loo", "aic", "aic_diff", "weight"]
    rows = [
        [*(item[name] or "" for name in labels), *(format_number(item[name], decimals=2) for name in numbers)]
        for item in document["items"]
    ]
    titles, tests = model_titles(document["items"]), []
    for test in document["tests"]:
        statistic, p_value = format_number(test["statistic"]), format_p_value(test["p_value"])
        tests.append([titles[test["smaller"]], titles[test["larger"]], statistic, f"{test['df']:g}", p_value])
    return [
        TextTable([*labels, *numbers], rows, len(labels)),
        TextTable(["nested model", "within", "chi-square", "df", "p"], tests, 2),
        [document["summary"], *_warnings(document)],
    ]


def effects_summary(answer: Json) -> list[Block]:
    rows, subjects = [], []
    for item in answer["items"]:
        keys = [*(_label(item["at"][name]) for name in answer["along"]), item.get("description") or ""]
        subjects.append((", ".join(filter(None, keys)), item["note"]))
        for index, label in enumerate(answer["labels"]):
            entry = {name: item[name][index] for name in _BY_ENTRY if item.get(name)}
            evidence = format_p_value(entry.get("p_value")), format_number(entry.get("probability_positive"))
            treated = format_number(entry.get("number_needed_to_treat"), decimals=1)
            rows.append([*keys, label, *estimate_cells(entry), *evidence, treated])
    labels = [*answer["along"], "contrast", "quantity"]
    above = f"P(>{_NO_EFFECT.get(answer.get('measure') or '', '1')})"
    table = TextTable([*labels, *ESTIMATE_FIELDS, "p", above, "NNT"], rows, len(labels))
    return [table, [_effects_caption(answer), *notes_on(subjects)]]


def _effects_caption(answer: Json) -> str:
    others = {
        True: "Averaged over the fitted rows.",
        "balanced": "Averaged equally over the other factors' levels.",
        False: "Other predictors are held fixed.",
    }[answer["average"]]
    measure = f" The measure is the {answer['measure'].replace('_', ' ')}." if answer.get("measure") else ""
    adjust = _ADJUSTMENTS.get(answer.get("adjust") or "")
    return f"{_intervals(answer)} {others}{measure}" + (
        f" P-values have {adjust} adjustment." if adjust else ""
    )


def check_summary(answer: Json) -> list[Block]:
    by, rows = answer["by"], []
    for item in [answer["overall"]] if by is None else answer["items"]:
        for index, category in enumerate(answer["categories"]):
            observed, *expected = (item[name][index] for name in ("observed", "estimate", "lower", "upper"))
            keys = [_label(item["at"][by]) if by else "", _label(category), f"{item['observations']:,}"]
            shares = [format_number(share) for share in (observed, *expected)]
            rows.append(
                [*keys, *shares, "" if float(shares[2]) <= float(shares[0]) <= float(shares[3]) else "*"]
            )
    header = [by or "", "category", "n", "observed", "expected", "lower", "upper", "outside"]
    caption = (
        f"The shares in {answer['draws']:,} data sets replicated from the model, with "
        f"{format_percent(answer['interval'])} intervals. Chance alone may put a few observed shares outside."
    )
    return [TextTable(header, rows, 2), [caption]]


def hypotheses_summary(answer: Json) -> list[Block]:
    items, joint = answer["items"], answer["joint"]
    rows = [
        [
            item["hypothesis"],
            *estimate_cells(item),
            *(format_p_value(item[name]) for name in ("p_value", "probability")),
        ]
        for item in items
    ]
    caption = f"{_intervals(answer)} Each estimate is the left side minus the right."
    notes = [(item["hypothesis"], item["note"]) for item in items]
    return [
        TextTable(["hypothesis", *ESTIMATE_FIELDS, "p", "probability"], rows),
        TextTable(
            ["joint test", *JOINT_TEST_COLUMNS], [["all of them", *joint_test_cells(joint)]] if joint else []
        ),
        [caption, *notes_on(notes + ([("the joint test", joint["note"])] if joint else []))],
    ]


def covariance_summary(answer: Json) -> list[Block]:
    rows = [
        [name, *("-" if value is None else f"{value:.4g}" for value in row)]
        for name, row in zip(answer["names"], answer["covariance"], strict=True)
    ]
    return [TextTable(["parameter", *answer["names"]], rows)]


def scores_summary(answer: Json) -> list[Block]:
    heading = f"Scores of {answer['observations']:,} observation{'s' * (answer['observations'] != 1)}"
    if "folds" in answer:
        held_out = f", holding out whole levels of {answer['by']}" if answer["by"] else ""
        heading += f", by {answer['folds']}-fold cross-validation{held_out}"
    scores = [
        [title, better, *(format_number(one[name]) or "-" for one in (answer, answer["baseline"]))]
        for name, (title, better) in _SCORES.items()
    ]
    figures = ["observed", "predicted", "intercept", "slope"]
    calibration = [
        [one["event"], *(format_number(one[name]) or "-" for name in figures)]
        for one in answer["calibration"]
    ]
    return [
        [heading],
        TextTable(["score", "better is", "model", "shares alone"], scores, 2),
        TextTable(["calibration of", *figures], calibration),
        ["Perfect calibration has intercept 0 and slope 1.", *(f"Note: {note}" for note in answer["notes"])],
    ]


def scoring_summary(job: Json) -> list[Block]:
    result = job["result"]
    lines = [f"Scored {result['scored']:,} of {result['rows']:,} rows with {job['formula']}."]
    if result["extrapolated"]:
        lines.append(
            f"Rows with a value outside the fitted data: {result['extrapolated']:,}. See their `note`."
        )
    reasons = [[f"{one['rows']:,}", str(one["first_row_number"]), one["error"]] for one in result["reasons"]]
    return [
        lines,
        TextTable(["rows", "first", "not scored because"], reasons if len(reasons) > 1 else [], 3),
        [f"Job {job['id']}", *_warnings(result)],
    ]


def power_summary(job: Json) -> list[Block]:
    result = job["result"]
    rows = [
        [
            f"{item['size']:,}",
            *(format_number(item[name]) for name in ("power", "mcse", "lower", "upper")),
            format_number(item["bias"], item["empirical_se"]) or "-",
            format_number(item["coverage"]) or "-",
            f"{item['failed']:,}",
        ]
        for item in result["items"]
    ]
    tested = f"Power to test {result['hypothesis']} at level {result['alpha']:g}"
    return [
        [
            job["formula"],
            f"{tested}; {result['replicates']:,} replicates at each size, seed {result['seed']}",
        ],
        TextTable([result["unit"], "power", "mcse", "lower", "upper", "bias", "coverage", "failed"], rows, 0),
        [result["summary"], f"Job {job['id']}"],
        [*(f"Note: {note}" for note in result["notes"]), *_warnings(result)],
    ]


def _intervals(answer: Json) -> str:
    return f"Intervals are {format_percent(answer['interval'])}."


def _warnings(answer: Json) -> list[str]:
    return [f"Warning: {warning['message']}" for warning in answer["warnings"]]


def _label(value: object) -> str:
    return "missing" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
