"""Runs of NUTS on a design."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.nuts.chains import Chains
from ordfit.inference.nuts.output import Output
from ordfit.inference.nuts.program import await_program
from ordfit.inference.nuts.stan_data import stan_data, to_json
from ordfit.inference.nuts.tuning import tuning_for
from ordfit.inference.nuts.visits import mode_visits
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import Posterior
from ordfit.inference.posterior.modes import mass_shares
from ordfit.inference.run import Run
from ordfit.model.design.design import Design

_FEWEST_DIGITS = 9  # in the chains' output
_ENERGY_DECIMALS = 3  # the energy is about as large as the number of observations


class Sampler:
    def __init__(self, design: Design, density: PosteriorDensity, modes: list[Mode], run: Run) -> None:
        self._design, self._density, self._modes = design, density, modes
        self._program = await_program(run)

    def sample(self, run: Run, effort: int) -> Posterior:
        """`effort` counts earlier runs. Raises Stopped on `run.stop`."""
        design, density = self._design, self._density
        tuning = tuning_for(density, self._modes[0], design.model.sampler, effort)
        starts = _share_out(mass_shares(self._modes), tuning.chains)
        data = [self._data_file(mode, run.scratch) for mode in starts]
        output = Output(density, tuning)
        seed = (design.model.sampler.seed + effort) % 2**32
        digits = max(_FEWEST_DIGITS, len(str(design.observations)) + _ENERGY_DECIMALS)
        Chains(self._program, data, tuning, seed, digits, run).sample(output.read)
        return replace(output.posterior(), modes=mode_visits(self._modes, output.working_draws()))

    def _data_file(self, mode: int, scratch: Path) -> Path:
        """A chain moves in the coordinates of the mode at which it starts."""
        path = scratch / f"data-{mode}.json"
        if not path.exists():
            path.write_bytes(to_json(stan_data(self._density, self._modes[mode])))
        return path


def _share_out(shares: Floats, chains: int) -> list[int]:
    """The mode of each chain: one chain for each while they last, and the rest in proportion to mass."""
    modes = list(range(min(len(shares), chains)))
    while len(modes) < chains:
        modes.append(int(np.argmax(shares * chains - np.bincount(modes))))
    return modes
