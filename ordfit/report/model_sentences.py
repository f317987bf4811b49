"""The first half of a methods paragraph: what was modelled, and with which terms."""

from collections.abc import Iterable, Iterator, Sequence

from ordfit.data.labels import Label
from ordfit.families import family_of
from ordfit.families.structure import LinkName
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.model.methods import METHODS
from ordfit.model.parameters import left_out_names, slope_columns
from ordfit.model.spec import DesignColumn, Group, Model
from ordfit.model.terms.base import Component
from ordfit.model.terms.categorical import Categorical
from ordfit.model.terms.monotonic import Monotonic
from ordfit.model.terms.smooth import Smooth
from ordfit.model.terms.splines import Spline
from ordfit.plots.captions import has_several_scales
from ordfit.plots.estimates import call_of, reads_plainly
from ordfit.plots.labels import column_name, printable, shorten
from ordfit.report import references
from ordfit.report.references import Bibliography
from ordfit.results.fit import StoredFit
from ordfit.wording import counted, joined, quote, quoted

_LINKS: dict[LinkName, str] = {
    "logit": "logit",
    "probit": "probit",
    "cloglog": "complementary log-log",
    "loglog": "log-log",
    "cauchit": "cauchit",
}
_MOST_LISTED = 20
_MOST_SCALES = 6  # that are described one by one

Split = tuple[str, Label]
"""Of a batch's member: the column, and its value in the member's rows."""


def model_name(model: Model) -> str:
    """Such as `Bayesian cumulative logit mixed model`."""
    words = [
        "Bayesian" if METHODS[model.method].has_priors else "",
        family_of(model.structure).wording.title,
        _LINKS[model.structure.link],
        "mixed model" if model.groups else "model",
    ]
    return " ".join(filter(None, words))


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def sample_size(fit: StoredFit) -> str:
    """Such as `72 observations, with 9 levels of judge`."""
    summary = fit.result.model
    groups = [
        f"{counted(levels, 'level')} of {column_name(fit, name)}" for name, levels in summary.groups.items()
    ]
    return counted(summary.observations, "observation") + (f", with {joined(groups)}" if groups else "")


def few(phrases: Iterable[str]) -> str:
    """`a, b and c`, or the first several and how many more."""
    distinct = list(dict.fromkeys(phrases))
    more = len(distinct) - _MOST_LISTED
    return joined(distinct[:_MOST_LISTED] + ([f"{more:,} more"] if more > 0 else []))


def model_sentences(fit: StoredFit, works: Bibliography, split: Split | None) -> Iterator[str]:
    yield from _response(fit, works)
    if split is not None:
        yield f"Only the rows where {shorten(split[0])} was {printable(quote(split[1]))} were used."
    yield from _rows(fit)
    yield from _terms(fit, works)
    yield from _thresholds(fit, works)
    yield from (_random_effects(fit, group) for group in fit.model.groups[:_MOST_LISTED])
    if names := left_out_names(fit.model):
        amount = "One coefficient was" if len(names) == 1 else f"{len(names):,} coefficients were"
        yield f"{amount} left out, because some combinations of levels did not occur."


def _response(fit: StoredFit, works: Bibliography) -> Iterator[str]:
    model, structure = fit.model, fit.model.structure
    name, response = with_article(model_name(model)), column_name(fit, model.response)
    if (structure.family, structure.link) == ("cumulative", "logit") and not model.has_discrimination:
        if not model.b_cs:
            name += ", also called a proportional-odds model"
        else:
            other = "partial proportional-odds" if model.b else "generalised ordered logit"
            name += f" with category-specific slopes, also called a {other} model"
    if model.is_continuous:
        yield (
            f"The continuous response, {response}, was analysed with {name}, which had a threshold "
            f"between each two of its {model.distinct_values:,} distinct values {works.cite(references.LIU)}."
        )
        return
    source = references.MCCULLAGH if structure.family == "cumulative" else references.BUERKNER_VUORRE
    yield f"The response, {response}, had {_categories(fit)}."
    yield f"It was analysed with {name} {works.cite(source)}."


def _categories(fit: StoredFit) -> str:
    """Categories of different scales have no order among them, so each scale is described alone."""
    model, labels = fit.model, quoted(fit.model.categories)

    def span(own: Sequence[int]) -> str:
        return f"{len(own):,} ordered categories, from {labels[own[0]]} to {labels[own[-1]]}"

    if model.thresholds_by is None or not has_several_scales(model):
        return span(range(len(labels)))
    users: dict[tuple[int, ...], list[str]] = {}
    for level, one in zip(
        quoted(model.variable(model.thresholds_by).levels), model.structure.sets, strict=True
    ):
        users.setdefault(one.categories, []).append(level)
    subject = f"{len(users):,} scales, by {column_name(fit, model.thresholds_by)}"
    if len(users) > _MOST_SCALES:
        fewest, most = min(map(len, users)), max(map(len, users))
        return f"{subject}, of {f'{fewest:,} to ' if fewest < most else ''}{most:,} ordered categories"
    return f"{subject}: " + "; ".join(f"{span(own)}, for {few(levels)}" for own, levels in users.items())


def _rows(fit: StoredFit) -> Iterator[str]:
    summary = fit.result.model
    table = f", from {counted(summary.rows, 'row')} of counts" if summary.rows and fit.model.weights else ""
    yield f"The data held {sample_size(fit)}{table}."
    if summary.dropped_rows:
        were = "was" if summary.dropped_rows == 1 else "were"
        yield f"Another {counted(summary.dropped_rows, 'row')} had a missing value, and {were} left out."


def _terms(fit: StoredFit, works: Bibliography) -> Iterator[str]:
    model = fit.model
    b, b_cs, b_disc = ([column for column, _ in slope_columns(model, block)] for block in SLOPE_BLOCKS)
    terms = _listed(fit, b + b_cs, works)
    subject = (
        "only fixed effect was" if len({column.term for column in b + b_cs}) == 1 else "fixed effects were"
    )
    yield f"The {subject} {terms}." if terms else "There were no fixed effects but the thresholds."
    if model.offsets:
        yield f"The offset was {' + '.join(shorten(offset.name) for offset in model.offsets)}."
    if model.b_disc:
        scale = _listed(fit, b_disc, works)
        yield f"The log of the discrimination, which is the inverse of the latent scale, depended on {scale}."


def _listed(fit: StoredFit, columns: Sequence[DesignColumn], works: Bibliography) -> str:
    by_term = {column.term: column for column in reversed(columns)}  # the first stands for its term
    return few(_term(fit, by_term[term], works) for term in dict.fromkeys(column.term for column in columns))


def _term(fit: StoredFit, column: DesignColumn, works: Bibliography) -> str:
    if len(column.components) > 1:
        return f"the interaction of {' with '.join(_name(fit, one) for one in column.components)}"
    [component] = column.components
    if isinstance(component, Categorical):
        levels = fit.model.variable(component.variable).levels
        if component.minus is not None:
            return f"{_name(fit, component)} ({len(levels):,} levels, in sum coding)"
        reference = "" if component.marks_one_of(levels[:1]) else f", with {quoted(levels)[0]} as reference"
        return f"{_name(fit, component)} ({len(levels):,} levels{reference})"
    if isinstance(component, Monotonic):
        return f"{_name(fit, component)} (a monotonic effect; {works.name(references.BUERKNER_CHARPENTIER)})"
    if isinstance(component, Smooth):
        by = f" {'for each level of' if component.is_by_factor else 'times'} {column_name(fit, component.by)}"
        kind = f"a penalised cubic regression spline with {component.size} knots{by if component.by else ''}"
        return f"{_name(fit, component.argument)} ({kind}; {works.name(references.WOOD)})"
    if isinstance(component, Spline):
        kind = "restricted" if component.function == "rcs" else "natural"
        return f"{_name(fit, component.argument)} (a {kind} cubic spline with {component.size} knots)"
    return _name(fit, component)


def _name(fit: StoredFit, component: Component) -> str:
    if reads_plainly(component):
        return column_name(fit, component.variable)
    return shorten(call_of(component))


def _thresholds(fit: StoredFit, works: Bibliography) -> Iterator[str]:
    model, sets = fit.model, fit.model.structure.sets
    if model.b_cs:
        names = few(":".join(_name(fit, one) for one in column.components) for column in model.b_cs)
        source = f" {works.cite(references.PETERSON)}" if model.structure.family == "cumulative" else ""
        yield f"Each threshold had its own slope for {names}{source}."
    if model.thresholds_by is not None:
        scales = ", between its own categories" if has_several_scales(model) else ""
        by = column_name(fit, model.thresholds_by)
        yield f"Each of the {len(sets):,} levels of {by} had its own thresholds{scales}."
    if any(one.empty for one in sets):
        there = " at a level" if model.thresholds_by else ""
        yield f"A category that nobody chose{there} was given probability zero."
    if model.structure.thresholds != "flexible":
        yield f"The thresholds were constrained to be {model.structure.thresholds}."


def _random_effects(fit: StoredFit, group: Group) -> str:
    slopes = [":".join(_name(fit, one) for one in column.components) for column in group.columns]
    parts = ["a random intercept"] if "" in slopes else []
    if named := [slope for slope in slopes if slope]:
        parts.append(f"{'a random slope' if len(named) == 1 else 'random slopes'} for {few(named)}")
    grouping = " by ".join(column_name(fit, name) for name in group.variables)
    how = "" if len(slopes) == 1 else " and correlated" if group.correlated else " and uncorrelated"
    where = " in the log of the discrimination" if group.target == "discrimination" else ""
    return f"Each level of {grouping} had {' and '.join(parts)}{where}, normally distributed{how}."
