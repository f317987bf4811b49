"""One run of NUTS on a design."""

from dataclasses import asdict, replace

from ordfit.model.design import Design
from ordfit.model.spec import DEFAULT_CHAINS, DEFAULT_DRAWS, Model
from ordfit.sampling.chains import Chains
from ordfit.sampling.mode import find_mode
from ordfit.sampling.output import Output
from ordfit.sampling.program import await_program
from ordfit.sampling.run import Run
from ordfit.sampling.stan_data import stan_data, to_json
from ordfit.sampling.target import Target
from ordfit.stats.posterior import Posterior, Tuning

# The first run trusts the Gaussian approximation and tunes only the step size. The others learn a metric.
EFFORTS = (
    Tuning(DEFAULT_CHAINS, DEFAULT_DRAWS, warmup=100, adapt_delta=0.8, max_treedepth=10),
    Tuning(DEFAULT_CHAINS, DEFAULT_DRAWS, warmup=500, adapt_delta=0.95, max_treedepth=10),
    Tuning(DEFAULT_CHAINS, 3 * DEFAULT_DRAWS, warmup=1000, adapt_delta=0.99, max_treedepth=11),
)
_METRIC_WARMUP = 300  # fewer iterations estimate a metric worse than the approximation does
_MANY_EFFECTS = 10_000  # the limit on draws × parameters was checked at the default number of draws


def sample(design: Design, run: Run, effort: int = 0) -> Posterior:
    """Raises FitError if the chains cannot start, and Stopped once `run.stop` is set."""
    program = await_program(run)
    run.report("sampling", 0.0)
    target = Target.of(design)
    data = run.scratch / "data.json"
    data.write_bytes(to_json(stan_data(target, find_mode(target, run.check))))
    tuning = _tuning(design.model, target, effort)
    output = Output(target, tuning)
    seed = (design.model.sampler.seed + effort) % 2**32
    Chains(program, data, tuning, seed, tuning.warmup >= _METRIC_WARMUP, run).sample(output.read)
    return output.posterior()


def _tuning(model: Model, target: Target, effort: int) -> Tuning:
    tuning = EFFORTS[effort]
    if model.prior_only and not effort:  # a prior has heavier tails than the approximation knows
        tuning = replace(tuning, warmup=_METRIC_WARMUP, adapt_delta=0.9)
    if target.effects > _MANY_EFFECTS:
        tuning = replace(tuning, draws=DEFAULT_DRAWS)
    chosen = {name: value for name, value in asdict(model.sampler).items() if value is not None}
    del chosen["seed"]
    return replace(tuning, **chosen)
