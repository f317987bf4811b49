"""Running chains of the compiled program.

CmdStanPy checks the settings and composes each command. ordfit starts the processes itself, since a job
needs what `CmdStanModel.sample` lacks: progress, a way to stop, and chains that die with their worker.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path

from cmdstanpy.cmdstan_args import CmdStanArgs, SamplerArgs

from ordfit.errors import FitError
from ordfit.inference.nuts.tuning import METRIC_WARMUP
from ordfit.inference.posterior.draws import Tuning
from ordfit.inference.run import Run
from ordfit.local.processes import Child, Command

_FIRST_STEP_SIZE = 0.5  # the sampler's coordinates are close to standard normal
_WATCH_SECONDS = 0.1
_PROGRESS_LINES = 100
_LOG_TAIL_BYTES = 4096
_ITERATION = re.compile(rb"Iteration: +(\d+) /")
# NUTS frees its vectors at every step. glibc would hand them back to the kernel and fault them in again,
# which costs a fifth of the time with thousands of random effects. Huge pages save as much again with 50,000.
_MALLOC = {"trim_threshold": 2**32, "mmap_threshold": 2**25, "hugetlb": 1}
_ENVIRONMENT = {
    "PATH": os.defpath,
    "STAN_NUM_THREADS": "1",
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items()),
}


class Chains:
    """The chains of one run of the sampler. They wait for cores, so they need not all run at once."""

    def __init__(
        self, program: Path, data: Sequence[Path], tuning: Tuning, seed: int, digits: int, run: Run
    ) -> None:
        """`data` has a file in the scratch directory for each chain."""
        self._run, self._iterations = run, tuning.warmup + tuning.draws
        self._running: dict[int, Child] = {}
        self._done = [0] * tuning.chains
        self._failed = False
        adapts = tuning.warmup > 0
        # With no window for the metric, all of the warm-up goes to the step size.
        phases = (0, 0, tuning.warmup) if 0 < tuning.warmup < METRIC_WARMUP else (None, None, None)
        sampler = SamplerArgs(
            iter_warmup=tuning.warmup,
            iter_sampling=tuning.draws,
            max_treedepth=tuning.max_treedepth,
            step_size=_FIRST_STEP_SIZE,
            adapt_engaged=adapts,
            adapt_delta=tuning.adapt_delta if adapts else None,
            adapt_init_phase=phases[0],
            adapt_metric_window=phases[1],
            adapt_step_size=phases[2],
        )
        self._arguments = CmdStanArgs(
            program.name,
            str(program),
            chain_ids=list(range(1, tuning.chains + 1)),
            method_args=sampler,
            data=str(data[0]),
            seed=seed,
            sig_figs=digits,
            refresh=max(1, self._iterations // _PROGRESS_LINES),
        )
        self._data = data

    def sample(self, read: Callable[[int, Path], None]) -> None:
        """Run every chain, and pass its number and CSV file to `read` while it still holds its core."""
        with self._watched():
            list(self._run.map(lambda chain: self._one(chain, read), range(len(self._done))))

    def _one(self, chain: int, read: Callable[[int, Path], None]) -> None:
        self._run.check()
        output, log = self._run.scratch / f"chain-{chain}.csv", self._run.scratch / f"chain-{chain}.log"
        log.unlink(missing_ok=True)
        own = copy(self._arguments)
        # A path's length shifts the chain's memory, and with it the rounding of SIMD sums and so the draws.
        own.data = self._data[chain].name
        arguments = own.compose_command(chain, output.name)
        child = Child(Command("A Stan chain", arguments, _ENVIRONMENT, self._run.scratch, log=log))
        self._running[chain] = child
        try:
            status = child.process.wait()
        finally:
            del self._running[chain]
            child.stop()
        self._run.check()
        if self._failed:
            return  # the chain that failed first raises the cause
        if status:
            self._failed = True
        said = log.read_bytes() if status else b""
        if b"Initialization failed" in said and b"Exception" not in said:
            raise FitError(
                "no_start",
                "The chains found no values at which both the data and the priors are possible. "
                "Check that the priors suit the units of the predictors.",
            )
        if b"Posterior is improper" in said:
            raise FitError("improper", "The data do not bound every parameter. Replace the flat priors.")
        if status:
            raise RuntimeError(child.exit_report())
        self._done[chain] = self._iterations
        read(chain, output)
        output.unlink()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        finished = threading.Event()

        def watch() -> None:
            while not finished.wait(_WATCH_SECONDS):
                for chain, child in list(self._running.items()):
                    if self._failed or self._run.stop.is_set():
                        child.process.kill()
                    elif child.command.log:
                        self._done[chain] = max(self._done[chain], _last_iteration(child.command.log))
                self._run.report("sampling", sum(self._done) / (self._iterations * len(self._done)))

        watcher = threading.Thread(target=watch, name="chains", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()


def _last_iteration(log: Path) -> int:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            found = _ITERATION.findall(file.read())
    except FileNotFoundError:
        return 0  # the scratch directory is gone, which the chain's own thread will report
    return int(found[-1]) if found else 0
