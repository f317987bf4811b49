"""Rewrites the service's advice, which names JSON fields, so that it names the command line's options."""

import json
import re
import shlex

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_FIELDS = (
    "levels|weights|disc|thresholds|method|family|link|prior_only|test_parallel|interval|missing_values|keep|"
    "thresholds_by|levels_by|quadrature|test_terms|cross_validation|stack|stack.item|stack.respondent|"
    "survey|survey.weights|survey.strata|survey.cluster|survey.fpc|cross_validation.by|cross_validation.folds|"
    "along|at|contrast|interaction|measure|adjust|average|scale|cuts|sizes|replicates|id_columns|group|joint|"
    "contrasts|probs|priors|center|algorithm|chains|draws|warmup|seed|adapt_delta|max_treedepth|"
    "separator|decimal|encoding|sheet|header_row|first_row|last_row"
).replace(".", r"\.")
_IRREGULAR_OPTIONS = {
    "priors": "--prior",
    "center": "--no-center",
    "survey": "the survey design",
    "id_columns": "--id",
    "cross_validation": "--cv",
    "cross_validation.by": "--cv-by",
    "cross_validation.folds": "--cv-folds",
    **{f"survey.{name}": f"--{name}" for name in ("strata", "cluster", "fpc")},
}
_ADVICE = re.compile(
    # "missing": "drop"
    r'"(?P<key>missing|method|family|thresholds|scale|test_terms)": "(?P<choice>\w+)"'
    rf'|"levels": \{{(?P<column>{_QUOTED}): \[…\]\}}'  # "levels": {"y": […]}
    rf'|^"(?:sampler\.)?(?P<subject>{_FIELDS})"(?= should)'  # "sampler.draws" should be
    r'|"(?P<listed>missing_values|levels)": '
    rf'\{{(?P<marked>{_QUOTED}): (?P<markers>\[(?:{_QUOTED}|[^]"])*\])\}}'
    r'|"(?P<flag>cross_validation)": \{\}'
    rf'|"group": (?P<group>{_QUOTED})'
    r"|(?P<design>`survey` design)"
    rf"|{_QUOTED}"  # a value from the data, which is matched only so that it stays as it is
    rf'|`(?:sampler\.)?(?P<field>{_FIELDS})(?:: "?(?P<value>\w+)"?)?`'  # `method: "nuts"`
    r"|(?<=as in )sheet=(?P<sheet>.*)(?=\.$)"
    r"|\b(?P<query>(?:header|first|last)_row\b|(?:decimal|encoding|separator)(?==))(?P<equals>=?)"
)


def in_cli_terms(message: str) -> str:
    """For example, `set header_row=3` becomes `set --header-row 3`."""
    advice = _ADVICE.sub(_as_option, message)
    return advice.replace("Upload the file with --", "Run it with --").replace("The query parameter --", "--")


def _option(field: str) -> str:
    return _IRREGULAR_OPTIONS.get(field, "--" + re.sub("[_.]", "-", field))


def _as_option(found: re.Match[str]) -> str:
    if found["column"]:
        return f"--levels {shlex.quote(found['column'][1:-1] + '=lowest,…,highest')}"
    if found["sheet"]:
        return f"--sheet {shlex.quote(found['sheet'])}"
    if found["group"]:
        return f"--group {shlex.quote(found['group'][1:-1])}"
    if found["design"]:
        return "survey design"
    if found["marked"]:
        markers = json.loads(found["markers"])
        needs_json = any(re.search(r'[,"[]|^\s|\s$', str(marker)) for marker in markers)
        values = found["markers"] if needs_json else ",".join(map(str, markers))
        return f"{_option(found['listed'])} " + shlex.quote(f"{json.loads(found['marked'])}={values}")
    if name := found["key"] or found["field"] or found["subject"] or found["query"] or found["flag"]:
        option = _option(name)
        value = found["choice"] or found["value"] or ""
        return f"{option} {value}" if value or found["equals"] else option
    return found[0]
