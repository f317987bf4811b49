"""Structured logs: one line for each event, with its request or job, and never any user data."""

import json
import logging
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

from ordfit.settings import Settings

_context: ContextVar[Mapping[str, object]] = ContextVar("log_context", default=MappingProxyType({}))

# Any other attribute of a record came from `extra`. Celery's `data` only repeats the message.
_BUILT_IN_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "data"}
_SECRETS = re.compile(
    r"(?<=://)[^/\s]*(?=@)|(?<=password=)[^&\s]+|(?<=ordfit_[0-9a-f]{12}_)[0-9a-f]+|(?<=whsec_)[A-Za-z0-9+/=]+"
)
_NOISY_LOGGERS = (
    "alembic",
    "celery",
    "cmdstanpy",
    "filelock",
    "httpcore",
    "httpx",
    "kombu",
    "multiprocessing",
    "psycopg",
)


def configure(settings: Settings) -> None:
    """Send all logging to standard error. Pass an event's fields as `extra`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter(as_json=settings.log_format == "json"))
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))


@contextmanager
def context(**fields: object) -> Iterator[None]:
    """Add fields, such as `request` or `job`, to every line logged within."""
    token = _context.set({**_context.get(), **fields})
    try:
        yield
    finally:
        _context.reset(token)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), _masked(record.getMessage())
        extra = {name: value for name, value in vars(record).items() if name not in _BUILT_IN_FIELDS}
        fields = {name: _masked(value) for name, value in {**_context.get(), **extra}.items()}
        trace = _trace(record.exc_info[1]) if record.exc_info else []
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "message": message, **fields}
            return json.dumps(line | {"traceback": trace} if trace else line)
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        return "\n  ".join([" ".join([time, level, str(message), *pairs]), *trace])


def _masked(value: object) -> object:
    return value if isinstance(value, int | float | None) else _SECRETS.sub("***", str(value))


def _trace(error: BaseException | None) -> list[str]:
    """Where an exception and its causes arose. Their messages may quote data, so they are left out."""
    lines: list[str] = []
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        frames = traceback.extract_tb(error.__traceback__)
        code = getattr(error, "sqlstate", None) or getattr(error, "errno", None)
        kind = f"{type(error).__module__}.{type(error).__qualname__}" + (f" [{code}]" if code else "")
        lines = [*(f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames), kind, *lines]
        error = error.__cause__ or error.__context__
    return lines
