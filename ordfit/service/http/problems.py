"""Every error becomes an RFC 9457 problem here, and nowhere else."""

import errno
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from ordfit.errors import Fault, FitError, InvalidInput
from ordfit.results.fit import FitGone
from ordfit.store.postgres.idempotency import KeyReused
from ordfit.store.postgres.outages import Unavailable, log_outage
from ordfit.store.queue.jobs import QueueFull

log = logging.getLogger(__name__)

Found = TypeVar("Found")

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "2"}


class ProblemFault(BaseModel):
    """One thing wrong with a request."""

    pointer: str = Field(description="A JSON pointer into the body, or /query/NAME or /header/NAME.")
    detail: str = Field(description="What is wrong there, and what to do.")


class ProblemDetails(BaseModel):
    """Why a request was refused (RFC 9457)."""

    type: str
    title: str
    status: int
    code: str = Field(description="A stable name for the kind of error.")
    detail: str
    errors: list[ProblemFault] = Field(description="Each fault of a 422; otherwise empty.")


@dataclass(eq=False)
class Problem(Exception):
    """An error with its HTTP response. Any code in the service may raise it, even in a helper process."""

    status: int
    code: str
    detail: str
    headers: Mapping[str, str] | None = None
    faults: Sequence[Fault] = ()

    def response(self) -> Response:
        body = ProblemDetails(
            type="about:blank",
            title=HTTPStatus(self.status).phrase,
            status=self.status,
            code=self.code,
            detail=_encodable(self.detail),
            errors=[
                ProblemFault(pointer=_encodable(fault.pointer), detail=_encodable(fault.detail))
                for fault in self.faults
            ],
        )
        return Response(body.model_dump_json(), self.status, self.headers, MEDIA_TYPE)


def not_found(kind: str) -> Problem:
    """One response for an id that is unknown, deleted or another owner's."""
    return Problem(404, "not_found", f"There is no {kind} with this id.")


def or_not_found(value: Found | None, kind: str) -> Found:
    """A query returns None, and a delete False, where it finds nothing."""
    if not value:
        raise not_found(kind)
    return value


def problem_of(error: Exception) -> Problem:
    """The response for an exception. An unexpected one is logged, and its details are not sent."""
    match error:
        case Problem():
            return error
        case InvalidInput():
            return _invalid(error.faults)
        case FitError():
            return Problem(422, error.code, error.message, faults=[Fault("", error.message)])
        case FitGone():
            return not_found("job")
        case RequestValidationError():
            return _invalid([_parameter_fault(each["loc"], each["msg"]) for each in error.errors()])
        case HTTPException(status_code=404):
            return Problem(404, "not_found", "There is no such path. /docs lists the paths.")
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return Problem(error.status_code, code, error.detail, error.headers)
        case ClientDisconnect():
            return Problem(400, "disconnected", "The connection closed before the body was complete.")
        case Unavailable():
            log_outage(error)
            return Problem(503, "database_unavailable", f"{error} Try again shortly.", RETRY_SOON)
        case KeyReused():
            detail = "This Idempotency-Key was first sent with another body. Use a new key for a new request."
            return Problem(422, "key_reused", detail, faults=[Fault("/header/Idempotency-Key", detail)])
        case QueueFull():
            detail = (
                f"You would have more jobs waiting than the limit `queued_jobs` of {error.limit:,}. "
                "Try again when some have run, or cancel some."
            )
            return Problem(429, "queue_full", detail, {"Retry-After": "10"})
        case MemoryError() | OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EMFILE | errno.ENOMEM):
            log.error("Out of memory, disk or open files", exc_info=error)
            detail = "The service is short of memory or disk. Try again shortly."
            return Problem(503, "out_of_resources", detail, RETRY_SOON)
    log.error("A request failed unexpectedly", exc_info=error)
    detail = "The service failed. Its log has the cause, under the id in the X-Request-Id header."
    return Problem(500, "internal_error", detail)


def _invalid(faults: Sequence[Fault]) -> Problem:
    more = f" ({len(faults) - 1} more in `errors`.)" if len(faults) > 1 else ""
    return Problem(422, "invalid_input", faults[0].detail + more, faults=faults)


def _parameter_fault(location: Sequence[str | int], message: str) -> Fault:
    place, name = [*location, ""][:2]
    return Fault(f"/{place}/{name}", f"The {place} parameter `{name}` is not valid: {message}.")


def _encodable(text: str) -> str:
    """A message may quote a caller's lone surrogate, which UTF-8 cannot carry."""
    return text.encode(errors="backslashreplace").decode()
