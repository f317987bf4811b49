"""The estimate of each kind of job against what it really takes: `python -m tests.job_costs [NAME ...]`.

Each job runs one chain at a time, in a new process that is killed if it and its chain pass a cap on memory.
A chain takes few draws unless those are what is measured, and a job is stopped after CPU_SECONDS.
It fails if memory or storage passes its estimate. Linux only, since it reads each process's own peak.
"""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import psutil
from threadpoolctl import threadpool_limits

from ordfit.analysis.power.job_input import encode_study
from ordfit.analysis.power.planning import study_from_values
from ordfit.analysis.power.request import PowerFromValues
from ordfit.analysis.scoring.job_input import ScoringInput
from ordfit.analysis.scoring.whole_table import ScoringRequest, columns_to_score, figure_count
from ordfit.inference.run import Stopped
from ordfit.limits import MB
from ordfit.results.fit import StoredFit
from ordfit.results.storage.design_format import encode_design
from ordfit.service.intake.costs import checked_fit_cost, checked_power_cost, checked_scoring_cost
from ordfit.worker.kinds import KINDS
from tests.support.fits import LIMITS, design_of, table
from tests.support.runs import fit_parts, job_run
from tests.support.sized_jobs import sized_body, with_long_labels

CAP_BYTES = 5 * 2**30
CPU_SECONDS = float(os.environ.get("CPU_SECONDS", "60"))
HANG_SECONDS = 900
ML = {"method": "ml"}


def brief(draws=10, chains=1):
    return {"sampler": {"chains": chains, "draws": draws, "warmup": 0, "max_treedepth": 1, "seed": 1}}


def fit(*arguments, change=lambda body: body, **options):
    def build():
        design = design_of(change(sized_body(*arguments, **options)))
        return "fit", encode_design(design), {}, checked_fit_cost(design, LIMITS)

    return build


def scoring(rows, categories, **options):
    def build():
        with tempfile.TemporaryDirectory() as scratch:
            parts = fit_parts(sized_body("y ~ {x}", 2000, categories, 6, **options), job_run(Path(scratch)))
        stored, data = StoredFit(lambda names: parts), sized_body("", rows, 2, 6)["data"]
        request = ScoringRequest(data=data)
        own = columns_to_score(stored, table(data), request, "", LIMITS)
        cost = checked_scoring_cost(stored.model, own, figure_count(stored, request), "", LIMITS)
        return "scoring", ScoringInput(uuid4(), request, own).to_bytes(), parts, cost

    return build


def power(size):
    def build():
        body = sized_body("y ~ {x}", size, 3, 5)
        values = {"threshold[1]": -1, "threshold[2]": 1} | {f"b[x{n}]": 0.1 for n in range(5)}
        asked = {"hypothesis": "b[x0] = 0", "sizes": [size], "replicates": 10, "seed": 1}
        request = PowerFromValues(**body, **asked, levels={"y": [1, 2, 3]}, parameters=values)
        study = study_from_values(request, table(body["data"]), LIMITS)
        return "power", encode_study(study), {}, checked_power_cost(study, LIMITS)

    return build


def long_labels(body):
    return with_long_labels(body, "gh", 2000)


def predicting(body):
    return body | {"predict": {name: own[:2000] for name, own in body["data"].items()}}


SMOOTHS, SETS = "y ~ s(x0) + s(x1)", {"thresholds_by": "g"}
JOBS = {
    "ml, 200 rows": fit("y ~ {x}", 200, 5, 3, **ML),
    "nuts, 200 rows, as it comes": fit("y ~ {x}", 200, 5, 3),
    "ml, 1,000,000 rows": fit("y ~ {x}", 1_000_000, 5, 2, **ML),
    "nuts, 1,000,000 rows": fit("y ~ {x}", 1_000_000, 5, 2, **brief()),
    "ml, 60,000 rows × 100 columns": fit("y ~ {x}", 60_000, 5, 100, **ML),
    "nuts, 60,000 rows × 100 columns": fit("y ~ {x}", 60_000, 5, 100, **brief()),
    "nuts, 400,000 draws of 5 parameters": fit("y ~ {x}", 12, 5, 1, **brief(100_000, 4)),
    "nuts, 40,000 draws of 200 parameters": fit("y ~ {x}", 400, 200, 1, **brief(10_000, 4)),
    "ml, cs() with 1,592 parameters": fit("y ~ cs({x})", 30_000, 200, 7, family="sratio", **ML),
    "nuts, cs() with 990 parameters": fit("y ~ cs({x})", 10_000, 100, 9, **brief()),
    "ml, acat with 500 categories": fit("y ~ {x}", 5_000, 500, 3, family="acat", **ML),
    "nuts, acat with 500 categories": fit("y ~ {x}", 5_000, 500, 3, family="acat", **brief()),
    "ml, 2,000 thresholds by group": fit("y ~ {x}", 60_000, 11, 2, {"g": 200}, **SETS, **ML),
    "nuts, 2,000 thresholds by group": fit("y ~ {x}", 60_000, 11, 2, {"g": 200}, **SETS, **brief()),
    "ml, 100,000 continuous values": fit("y ~ {x}", 100_000, None, 10, **ML),
    "ml, two smooths on 50,000 rows": fit(SMOOTHS, 50_000, 5, 2, **ML),
    "nuts, two smooths on 50,000 rows": fit(SMOOTHS, 50_000, 5, 2, **brief()),
    "ml, 50,000 levels": fit("y ~ {x} + (1 | g)", 150_000, 5, 2, {"g": 50_000}, **ML),
    "nuts, 50,000 levels": fit("y ~ {x} + (1 | g)", 150_000, 5, 20, {"g": 50_000}, **brief(100)),
    "nuts, 10 slopes in 1,000 levels": fit("y ~ {x} + ({x} | g)", 20_000, 5, 9, {"g": 1000}, **brief(100)),
    "ml, 2,000 × 2,000 crossed levels": fit(
        "y ~ (1 | g) + (1 | h)", 40_000, 5, 0, {"g": 2000, "h": 2000}, **ML
    ),
    "ml, g:h on labels of 2,000 characters": fit(
        "y ~ (1 | g:h)", 30_000, 5, 0, {"g": 100, "h": 100}, change=long_labels, **ML
    ),
    "ml, 2,000 predictions of 200 categories": fit("y ~ {x}", 4000, 200, 1, change=predicting, **ML),
    "ml, 3 folds of 200,000 rows": fit("y ~ {x}", 200_000, 20, 5, cross_validation={"folds": 3}, **ML),
    "scoring, 200,000 rows by ml": scoring(200_000, 5),
    "scoring, 5,000 rows of 20 categories by nuts": scoring(5_000, 20, method="nuts"),
    "power, studies of 200,000 rows": power(200_000),
}


def peak_bytes(pid):
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0


class Watch(threading.Event):
    """A job's stop, which times the stretches of the job's own CPU time between its chances to stop."""

    def __init__(self):
        super().__init__()
        self.started = self._last = time.process_time()
        self.longest, self.chain_bytes, self._before = 0.0, 0, peak_bytes(os.getpid())

    def is_set(self):
        now = time.process_time()
        self.longest, self._last = max(self.longest, now - self._last), now
        return now - self.started > CPU_SECONDS

    def map(self, function, items):
        def call(item):
            if self.is_set():
                raise Stopped
            return function(item)

        return list(map(call, items))

    @property
    def memory(self):
        """The two peaks need not have come at once."""
        return peak_bytes(os.getpid()) - self._before + self.chain_bytes

    def guard_memory(self):
        while self.memory < CAP_BYTES:
            chains = [pid for pid in self._children() if self._is_chain(pid)]
            self.chain_bytes = max([self.chain_bytes, *map(peak_bytes, chains)])
            time.sleep(0.05)
        os._exit(1)

    @staticmethod
    def _children():
        return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()

    @staticmethod
    def _is_chain(pid):
        with suppress(psutil.Error):
            return psutil.Process(int(pid)).name().startswith("ordinal")


def measure(directory):
    """In the new process."""
    threadpool_limits(1)
    watch, stored = Watch(), None
    kind, content, parts = pickle.loads((directory / "job").read_bytes())
    threading.Thread(target=watch.guard_memory, daemon=True).start()
    with suppress(Stopped):
        output = KINDS[kind].run(content, replace(job_run(directory, parts=parts), stop=watch, map=watch.map))
        stored = len(content) + len(output.result) + sum(len(part) for _, part in output.parts())
    watch.is_set()
    seconds = time.process_time() - watch.started + sum(os.times()[2:4])
    print(json.dumps([watch.memory, stored, seconds, watch.longest]))


def main(wanted):
    print(
        "| Job | Memory, MB | Estimate | Stored, MB | Estimate | CPU seconds | Estimate | Slowest stop, s |"
    )
    print("|---" * 8 + "|")
    underestimated = []
    for name in (name for name in JOBS if not wanted or any(part in name for part in wanted)):
        *job, cost = JOBS[name]()
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "job").write_bytes(pickle.dumps(job))
            command = [sys.executable, "-m", "tests.job_costs", "--measure", directory]
            done = subprocess.run(command, stdout=subprocess.PIPE, timeout=HANG_SECONDS, check=True)
        memory, stored, seconds, longest = json.loads(done.stdout)
        sizes = f"{memory / MB:,.0f} | {cost.memory / MB:,.0f}"
        sizes += f" | {'stopped' if stored is None else f'{stored / MB:,.1f}'} | {cost.stored / MB:,.1f}"
        print(f"| {name} | {sizes} | {seconds:.2f} | {cost.seconds:.2f} | {longest:.1f} |", flush=True)
        if memory > cost.memory or (stored or 0) > cost.stored:
            underestimated.append(name)
    if underestimated:
        sys.exit(f"Above the estimate: {'; '.join(underestimated)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(Path(sys.argv[2]))
    else:
        main(sys.argv[1:])
