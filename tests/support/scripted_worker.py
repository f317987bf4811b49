"""The real worker around a fit that does as its design says, so that a test can order any ending."""

import errno
import json
import os
import signal
import time
from pathlib import Path

from ordfit import logs
from ordfit.errors import FitError
from ordfit.settings import Settings
from ordfit.worker.app import move_in, serve


def work(design, run):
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
            raise FitError("separation", "The predictor x\0 separates the categories.")
        case "crash":
            raise ValueError(f"could not read {script['secret']}")
        case "fill the disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
    return json.dumps({"pid": os.getpid()}).encode(), lambda: [("draws", design)]


def prepare(settings):
    pass


if __name__ == "__main__":
    settings = Settings()
    logs.configure(settings)
    serve(settings, move_in(settings), work, prepare)
