"""One run of NUTS on a design."""

from ordfit.model.design import Design
from ordfit.sampling.chains import Chains
from ordfit.sampling.mode import find_mode
from ordfit.sampling.output import Output
from ordfit.sampling.program import await_program
from ordfit.sampling.run import Run
from ordfit.sampling.stan_data import stan_data, to_json
from ordfit.sampling.target import Target
from ordfit.sampling.tuning import tuning_for
from ordfit.stats.posterior import Posterior


def sample(design: Design, run: Run, effort: int = 0) -> Posterior:
    """`effort` counts earlier runs. Raises FitError if the chains cannot start, and Stopped on `run.stop`."""
    program = await_program(run)
    run.report("sampling", 0.0)
    target = Target.of(design)
    data = run.scratch / "data.json"
    data.write_bytes(to_json(stan_data(target, find_mode(target, run.check))))
    tuning = tuning_for(target, design.model.sampler, effort)
    output = Output(target, tuning)
    seed = (design.model.sampler.seed + effort) % 2**32
    digits = max(9, len(str(design.observations)) + 3)  # the energy is about as large as that count
    Chains(program, data, tuning, seed, digits, run).sample(output.read)
    return output.posterior()
