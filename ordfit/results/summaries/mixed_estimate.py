"""The maximum-likelihood estimate of a model with random effects, or the reason why there is none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordfit.arrays import Floats, Map
from ordfit.errors import Fault, FitError, InvalidInput
from ordfit.inference.mixed.conditional_mode import ConditionalMode
from ordfit.inference.mixed.effect_design import EffectDesign
from ordfit.inference.mixed.effects import conditional_modes
from ordfit.inference.mixed.maximum import MarginalMaximum, ladder, maximise_marginal
from ordfit.inference.mixed.problem import MixedProblem, effect_terms, fixed_part, fixed_starts
from ordfit.inference.mixed.profiles import Quantity
from ordfit.inference.ml.maximum import FAR_OUT, Maximum
from ordfit.likelihood.values import Cells, GroupParameters, Parameters
from ordfit.model.design.design import Design
from ordfit.model.methods import METHODS
from ordfit.model.spec import Model
from ordfit.results.summaries.ml_maximum import find_maxima, require_estimate
from ordfit.wording import listing, quote

MOST_DENSE_EFFECTS = 8_000  # their factor and its inverse take a gigabyte
ROUGH_QUADRATURE = 0.05  # standard errors by which a finer rule would still move the estimates

_MOST_COEFFICIENTS = 2  # of the one grouping, for quadrature to be the default
_VAST_SD = 10.0  # on the link's scale: a level's effect then decides its responses all but alone
_ENDLESS_SD = 1e6  # only a search that has run away gets so far
_LEVEL = 0.5  # the fall of the log-likelihood over one standard error
_SHARED_WORK = 100_000  # cells, from which an evaluation is long enough to be worth a thread
_USE_PRIORS = 'or use `method: "nuts"`, whose priors keep the estimate finite.'


def has_random_effects(model: Model) -> bool:
    return bool(model.groups or model.smooths)


@dataclass(frozen=True)
class MixedEstimate:
    model: Model
    problem: MixedProblem
    fixed_model: Model  # without the random effects,
    fixed: Maximum  # and its maximum
    rules: list[int]  # the numbers of points that may be used
    maximum: MarginalMaximum

    @classmethod
    def of(
        cls,
        model: Model,
        cells: Cells,
        quadrature: int | None,
        parallel_map: Map,
        check: Callable[[], None],
        exact: bool = True,
    ) -> Self:
        """Raises FitError. Unless it must be `exact`, it has no standard errors."""
        _require_variation(model, cells)
        fixed_model, fixed_cells = fixed_part(model, cells)
        # Random effects cannot bound what the fixed effects leave unbounded, so these decide on separation.
        fixed = find_maxima(fixed_model, fixed_cells, parallel_map, needs_slope=exact)[0]
        terms = effect_terms(model, cells)
        objective, starts = fixed_starts(fixed, terms)
        problem = MixedProblem.of(objective, terms, check)
        if excess := _excess(model, problem.likelihood.design):
            raise FitError("too_large", excess)
        rules, likelihood = _rules(model, problem, quadrature), problem.likelihood
        runs = (
            maximise_marginal(likelihood, problem.start(one), rules, shared_map(problem), exact)
            for one in starts
        )
        found = max(runs, key=lambda run: (run.converged, run.top.value))
        return cls(model, problem, fixed_model, replace(fixed, objective=objective), rules, found)._checked()

    def restarted(self, phi: Floats) -> Self | None:
        """None unless that leads to a higher maximum: a spike in the approximation leads to none."""
        rules = [points for points in self.rules if points >= self.maximum.points]
        found = maximise_marginal(self.problem.likelihood, phi, rules, shared_map(self.problem))
        other = replace(self, maximum=found)
        if other._largest_sd > _ENDLESS_SD and not self.problem.likelihood.is_concave:
            return None  # where a level has several modes, the approximation can rise without bound
        other._require_bounded_sds()
        return other._checked() if found.converged and found.top.value > self.maximum.ceiling else None

    @cached_property
    def phi(self) -> Floats:
        return self.problem.on_the_boundary(self.maximum.top.phi, self.maximum.to_standard)

    @cached_property
    def mode(self) -> ConditionalMode:
        """Of the distinct levels."""
        if (mode := self.problem.likelihood.mode(self.phi, self.maximum.top.effects)) is None:
            raise self._no_convergence()
        return mode

    @property
    def far_theta(self) -> Floats:
        return self.problem.theta(self.phi) + self.problem.objective.shift

    @cached_property
    def parameters(self) -> Parameters:
        """One draw, with the random effects at their conditional modes. Under separation, a far point."""
        modes = conditional_modes(self.problem, self.phi, self.mode.effects)
        fixed = self.problem.objective.parameters(self.far_theta)
        return self.joined(
            fixed, lambda one: np.array([one.at(self.phi)[0]]), [own[..., None] for own in modes]
        )

    def joined(
        self, fixed: Parameters, values: Callable[[Quantity], Floats], effects: Sequence[Floats]
    ) -> Parameters:
        """All the parameters at some draws, from the `fixed` effects, the `values` of any SD or correlation,
        and each term's `effects` (levels, coefficients, draws).
        """
        model, problem, draws = self.model, self.problem, len(fixed)
        slopes: dict[str, Any] = {}
        for kind in ("b", "b_disc"):
            slopes[kind] = np.zeros((draws, len(getattr(model, kind))))
            slopes[kind][:, [not column.is_penalised for column in getattr(model, kind)]] = getattr(
                fixed, kind
            )
        groups = []
        smooth_sds: list[Floats] = []
        for term, group in enumerate(model.groups):
            cor = np.tile(np.eye(len(group.columns)), (draws, 1, 1))
            for (first, second), quantity in problem.correlations(term).items():
                cor[:, first, second] = cor[:, second, first] = values(quantity)
            groups.append(
                GroupParameters(np.column_stack([*map(values, problem.sds(term))]), cor, effects[term])
            )
        for term, curve in enumerate(model.smooths, len(model.groups)):
            slopes[curve.block.kind][:, curve.columns] = effects[term][0].T
            smooth_sds += map(values, problem.sds(term))
        return replace(fixed, **slopes, groups=tuple(groups), smooth_sds=tuple(smooth_sds))

    def widened(self, fixed: Parameters) -> Parameters:
        """These fixed effects among all the parameters, with zeros for the others."""
        zeros = [np.zeros((1, term.size, len(fixed))) for term in self.problem.terms]
        return self.joined(fixed, lambda _: np.zeros(len(fixed)), zeros)

    @property
    def _largest_sd(self) -> float:
        """Roughly, on the link's scale."""
        return float(np.abs(self.maximum.top.phi[self.problem.likelihood.fixed_size :]).max())

    def _require_bounded_sds(self) -> None:
        """Where an SD is infinite, the search ends wherever the error of the integrals stops it."""
        problem, maximum, top = self.problem, self.maximum, self.maximum.top
        terms = enumerate(self.model.groups)
        vast = [group.name for term, group in terms if np.abs(top.phi[problem.place(term)]).max() > _VAST_SD]
        if not vast:
            return
        doubled = 2 * top.phi
        doubled[problem.objective.layout.b_disc] /= 2
        fall = top.value - problem.likelihood.evaluate(doubled, maximum.points, top.effects).value
        is_reliable = maximum.converged and maximum.quadrature_error <= ROUGH_QUADRATURE
        if fall < _LEVEL or not is_reliable or self._largest_sd > _ENDLESS_SD:
            cause = "the predictors and each level's own effects predict them all but perfectly"
            raise _unbounded_sd(vast, cause)

    def _no_convergence(self) -> FitError:
        pairs = zip(self.model.groups, self.problem.terms, strict=False)
        if far := [group.name for group, term in pairs if term.outlyingness.max() > FAR_OUT]:
            cause = (
                f"A few values of a random slope of {listing(far)} lie so far from the others that rounding "
                "hides it. If they are codes for missing values, name them in `missing_values`. Otherwise "
                "transform the column."
            )
        else:
            cause = (
                "Under the cauchit link, or with random effects in `disc`, a level with few rows can have "
                "several likely effects, which Laplace's approximation cannot follow. Try another link, or a "
                f"single grouping with the default `quadrature`, {_USE_PRIORS}"
            )
        return FitError("no_convergence", f"The search for the maximum did not converge. {cause}")

    def _checked(self) -> Self:
        self._require_bounded_sds()
        if not self.maximum.converged:
            raise self._no_convergence()
        result = replace(self.fixed.result, theta=self.problem.theta(self.maximum.top.phi))
        require_estimate(self.fixed_model, replace(self.fixed, result=result))
        return self


def shared_map(problem: MixedProblem) -> Map:
    return problem.objective.map if len(problem.likelihood.rows.cells) > _SHARED_WORK else map


def _rules(model: Model, problem: MixedProblem, quadrature: int | None) -> list[int]:
    first, *others = problem.likelihood.design.groupings
    if others or model.smooths:
        return [1]
    if quadrature is not None:
        return [quadrature]
    return ladder(problem.likelihood) if first.size <= _MOST_COEFFICIENTS else [1]


def _require_variation(model: Model, cells: Cells) -> None:
    """If each level gives one response, the likelihood rises for ever with the SD of their intercepts."""
    for group, rows in zip(model.groups, cells.predictors.groups, strict=True):
        if group.target == "location" and not group.columns[0].components:
            last = np.zeros(rows.levels, np.int64)
            last[rows.level] = cells.y
            if np.array_equal(last[rows.level], cells.y):
                raise _unbounded_sd([group.name], "within each level they are all the same")


def _unbounded_sd(groupings: Sequence[str], cause: str) -> FitError:
    return FitError(
        "separation",
        f"No finite estimate exists for the SD of {listing(list(dict.fromkeys(groupings)))}: the responses "
        f"fit ever better as it grows, because {cause}. Fit one row for each level without the group "
        f"term, {_USE_PRIORS}",
    )


def check_room(design: Design) -> None:
    """Refuses, before it is queued, a model whose fit would fail with `too_large`."""
    model = design.model
    sizes = sorted(len(group.levels) * len(group.columns) for group in model.groups)
    most_dense = sum(sizes[:-1]) + sum(len(curve.columns) for curve in model.smooths)
    if METHODS[model.method].has_draws or most_dense <= MOST_DENSE_EFFECTS:
        return
    if excess := _excess(model, EffectDesign(effect_terms(model, design.cells))):
        raise InvalidInput(Fault("/formula", excess))


def _excess(model: Model, effects: EffectDesign) -> str | None:
    if (size := effects.dense_size) <= MOST_DENSE_EFFECTS:
        return None
    smaller = sorted(model.groups, key=lambda group: len(group.levels) * len(group.columns))[-2]
    return (
        f"The groupings are crossed so thoroughly that {size:,} of their effects need one dense matrix, "
        f"and maximum likelihood takes at most {MOST_DENSE_EFFECTS:,}. Use fewer levels or slopes of "
        f'{quote(smaller.name)}, or `method: "nuts"`.'
    )
