"""Helper processes, for calls that would hold the GIL for long, or that might crash their process.

Neither concurrent.futures, loky nor Pebble serves. Each breaks for good if an idle process is killed, leaves
a busy process running when the parent is killed, and copies a request body in memory with the GIL held.
Here each helper has its own pipes, and calls are pickled straight onto them.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, cast

import psutil

MAX_IDLE_BYTES = 1 << 30  # allocators keep the memory of a large call, so a helper above this is replaced


class HelperDied(Exception):
    """It crashed, or was killed."""


class Helper:
    """One process, which exits when its parent does, even after kill -9."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        lifeline, self._lifeline = os.pipe()  # never written to: the helper exits when it closes
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(lifeline)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[lifeline],
        )
        os.close(lifeline)
        self._calls = cast(IO[bytes], self._process.stdin)
        self._results = cast(IO[bytes], self._process.stdout)
        _send(prepare, self._calls)

    def call(self, function: Callable[[], Any]) -> Any:
        """Raises what the call raises, or HelperDied."""
        try:
            _send(function, self._calls)
            value, raised = pickle.load(self._results)
        except BaseException as error:
            self.kill()  # half of a message may be left in a pipe
            if not isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
                raise
            raise HelperDied from None
        if raised is not None:
            raise raised
        return value

    @property
    def reusable(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            alive = self._process.poll() is None
            return alive and psutil.Process(self._process.pid).memory_info().rss < MAX_IDLE_BYTES
        return False

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        os.close(self._lifeline)
        self._results.close()
        with suppress(BrokenPipeError):
            self._calls.close()


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve(lifeline: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not write into the results
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        pickle.load(sys.stdin.buffer)()
        while True:
            _send(_result_or_error(pickle.load(sys.stdin.buffer)), results)


def _result_or_error(function: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return function(), None
    except Exception as error:
        error.add_note(traceback.format_exc())  # which pickling would lose
        return None, error


def _exit_when_closed(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
