"""The API's helper processes, which it keeps between calls."""

import threading
from collections.abc import Callable
from typing import Any

from ordfit.local.helper import Helper, HelperDied
from ordfit.service.http.problems import RETRY_SOON, Problem

MAX_SECONDS = 900  # far above any call within the limits, so that only one that hangs is cut off


class HelperPool:
    """Reuses helpers between calls. The caller limits concurrent calls, and so the number of helpers."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self._prepare = prepare
        self._idle = [Helper(prepare)]  # so that the first call does not wait for imports
        self._busy: set[Helper] = set()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, function: Callable[[], Any]) -> Any:
        helper = self._acquire()
        deadline = threading.Timer(MAX_SECONDS, helper.kill)
        deadline.start()
        try:
            return helper.call(function)
        except HelperDied:
            detail = "The process that served this request died, or ran out of memory or time."
            raise Problem(503, "helper_died", detail, RETRY_SOON) from None
        finally:
            deadline.cancel()
            self._release(helper)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for helper in self._busy:
                helper.kill()
            while self._idle:
                self._idle.pop().close()

    def _acquire(self) -> Helper:
        with self._lock:
            if self._closed:
                raise Problem(503, "shutting_down", "The service is stopping. Try again.", RETRY_SOON)
            while self._idle and not self._idle[-1].reusable:
                self._idle.pop().close()
            helper = self._idle.pop() if self._idle else Helper(self._prepare)
            self._busy.add(helper)
            return helper

    def _release(self, helper: Helper) -> None:
        with self._lock:
            self._busy.remove(helper)
            if helper.reusable and not self._closed:
                self._idle.append(helper)
                return
            helper.close()
            if not self._idle and not self._closed:
                self._idle.append(Helper(self._prepare))
