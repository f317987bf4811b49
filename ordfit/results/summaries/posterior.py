"""From the sampler's draws to a fit: summaries, diagnostics, LOO and warnings."""

from functools import partial

from ordfit.arrays import Floats, Map
from ordfit.inference.diagnostics import psis
from ordfit.inference.diagnostics.convergence import ebfmi
from ordfit.inference.diagnostics.loo import PointwiseLoo, leave_one_out, total
from ordfit.inference.posterior.draws import Posterior, Tuning
from ordfit.likelihood import pointwise as likelihoods
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.model.parameters import parameter_names
from ordfit.results.fit import Fit
from ordfit.results.schema import Diagnostics, Loo, ParetoCounts, Result, SamplerRun
from ordfit.results.summaries import warnings
from ordfit.results.summaries.convergence import AssessedRun
from ordfit.results.summaries.ml import separated
from ordfit.results.summaries.overview import model_summary, parameter_summaries
from ordfit.results.summaries.prior_sensitivity import prior_warnings


def pointwise_loo(design: Design, parameters: Parameters, parallel_map: Map = map) -> PointwiseLoo:
    structure, cells = design.model.structure, design.cells
    return leave_one_out(
        lambda some: likelihoods.likelihood(structure, parameters, cells[some]),
        lambda some: likelihoods.log_likelihood(structure, parameters, cells[some]),
        len(cells),
        len(parameters),
        parallel_map,
    )


def assemble(
    design: Design,
    kept: AssessedRun,
    runs: list[SamplerRun],
    fallback: str | None,
    pointwise: PointwiseLoo | None,
    parallel_map: Map = map,
) -> Fit:
    model, posterior = design.model, kept.posterior
    diagnostics = _diagnostics(posterior, runs, fallback)
    loo = pointwise and _loo_totals(pointwise, design.cells.counts, len(posterior.parameters))
    found = [
        *warnings.mode_warnings(model, kept),
        *warnings.sampler_warnings(diagnostics, posterior.tuning, posterior.boundary_share),
        *warnings.mixing_warnings(parameter_names(model), kept.summaries, posterior.tuning),
        *warnings.random_effect_warnings(model, kept.groups),
        *prior_warnings(model, posterior, kept.summaries),
        *warnings.separation_warnings(model, [] if model.prior_only else separated(design, parallel_map)),
        *warnings.data_warnings(design),
        *(warnings.loo_warnings(loo) if loo else ()),
    ]
    result = Result(
        model=model_summary(design),
        parameters=parameter_summaries(design, vars(kept.summaries)),
        diagnostics=diagnostics,
        loo=loo,
        warnings=found,
    )
    return Fit(
        model,
        result,
        posterior.parameters,
        chains=posterior.tuning.chains,
        statistics=posterior.statistics,
        groups=kept.groups,
        loo=pointwise,
    )


def _diagnostics(posterior: Posterior, runs: list[SamplerRun], fallback: str | None) -> Diagnostics:
    last, statistics = runs[-1], posterior.statistics
    shared = partial(
        Diagnostics,
        converged=last.converged,
        max_rhat=last.max_rhat,
        min_ess_bulk=last.min_ess_bulk,
        min_ess_tail=last.min_ess_tail,
        divergences=last.divergences,
        runs=runs,
    )
    if isinstance(posterior.tuning, Tuning):
        hits = int((statistics["tree_depth"] >= posterior.tuning.max_treedepth).sum())
        energy = ebfmi(statistics["energy"]).tolist()
        return shared(algorithm="nuts", fallback=fallback, treedepth_hits=hits, ebfmi=energy)
    acceptance = statistics["acceptance_rate"].mean()
    return shared(
        algorithm="metropolis",
        treedepth_hits=0,
        acceptance_rate=acceptance,
        proposal_pareto_k=posterior.pareto_k,
    )


def _loo_totals(pointwise: PointwiseLoo, counts: Floats, draws: int) -> Loo:
    elpd, se = total(pointwise.elpd, counts)
    threshold = psis.k_threshold(draws)
    doubtful, very_bad = (int(counts[pointwise.pareto_k > limit].sum()) for limit in (threshold, 1))
    return Loo(
        elpd=elpd,
        se=se,
        p_loo=counts @ pointwise.p_loo,
        pareto_k=ParetoCounts(good=int(counts.sum()) - doubtful, bad=doubtful - very_bad, very_bad=very_bad),
        k_threshold=threshold,
    )
