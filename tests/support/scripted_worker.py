"""The real worker with kinds of job that follow a script, so that a test can ask for any outcome."""

import errno
import json
import os
import signal
import time
from pathlib import Path

from ordfit import logs
from ordfit.settings import Settings
from ordfit.worker import attempt
from ordfit.worker.app import create_workdir, serve
from ordfit.worker.job_kind import JobKind, JobOutput, PermanentJobError

HOARD = []


def follow_script(design, run):
    script = json.loads(design)
    (run.scratch / "draws.csv").write_text("1,2,3")

    def chain(gate):
        """Runs until the file `gate` exists, and shows that it runs by the file `gate`.running."""
        running = Path(f"{gate}.running")
        running.write_text(str(os.getpid()))
        try:
            while not Path(gate).exists():
                run.report("sampling", 0.5)
                if not script.get("deaf"):
                    run.check()
                time.sleep(0.01)
        finally:
            running.unlink()

    run.map(chain, script.get("gates", []))
    match script.get("then"):
        case "separation":
            raise PermanentJobError("separation", "The predictor x\0 separates the categories.")
        case "crash":
            raise ValueError(f"could not read {script['secret']}")
        case "fill the disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        case "hoard":
            HOARD.append(b"x" * 300 * 2**20)
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
    return JobOutput(json.dumps({"pid": os.getpid()}).encode(), lambda: [("draws", design)])


def sum_of_squares(numbers, run):
    return JobOutput(b"%d" % sum(run.map(lambda n: n * n, json.loads(numbers))), list)


KINDS = {
    "fit": JobKind(follow_script, "Write a shorter script."),
    "sum_of_squares": JobKind(sum_of_squares, "Send fewer numbers."),
}


if __name__ == "__main__":
    settings = Settings()
    attempt.LANE_SECONDS = float(os.environ.get("ORDFIT_LANE_SECONDS", attempt.LANE_SECONDS))
    logs.configure(settings)
    serve(settings, create_workdir(settings), KINDS)
