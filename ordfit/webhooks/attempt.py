"""One attempt at delivering a message, and when to make the next."""

import asyncio
import random
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from email.utils import parsedate_to_datetime
from importlib.metadata import version

import httpx

from ordfit.store.webhooks.outbox import Delivery, FailedDelivery
from ordfit.webhooks import messages
from ordfit.webhooks.signatures import signed_headers

_HEADERS = {"Content-Type": "application/json", "User-Agent": f"ordfit/{version('ordfit')}"}
_JITTER = 0.2  # the share by which a wait may be shortened, so that messages that failed together spread out
_MOST_DOUBLINGS = 30  # far past any longest wait, and short of overflow


@dataclass(frozen=True)
class Policy:
    timeout_seconds: float = 15.0  # for a whole attempt; the specification recommends 15 to 30
    first_retry_seconds: float = 5.0
    longest_retry_seconds: float = 3600.0
    keep: timedelta = timedelta(days=7)  # a message this old is dropped at its next failure
    capacity: int = 100_000  # messages for each owner
    slots: int = 8  # attempts that one sender makes at once for each owner
    rest_seconds: float = 1.0  # a failure keeps its slot this long, so that a backlog is not tried flat out
    poll_seconds: float = 0.25
    trim_seconds: float = 10.0

    @property
    def claim_seconds(self) -> float:
        """Time for the attempt, and as much again to record it."""
        return 2 * self.timeout_seconds

    def retry_seconds(self, attempt: int, asked: float = 0.0) -> float:
        """The wait after this attempt fails. It doubles each time, unless the receiver `asked` for more."""
        doubled = self.first_retry_seconds * 2 ** min(attempt - 1, _MOST_DOUBLINGS)
        backoff = min(doubled, self.longest_retry_seconds) * random.uniform(1 - _JITTER, 1)
        return max(backoff, min(asked, self.longest_retry_seconds))


async def deliver(
    delivery: Delivery, policy: Policy, tls: Callable[[], ssl.SSLContext]
) -> FailedDelivery | None:
    """None if the receiver accepts the message. An error quotes neither the URL nor the receiver."""
    attempt = delivery.message.attempt
    try:
        async with asyncio.timeout(policy.timeout_seconds):
            response = await _post(delivery, tls())
    except TimeoutError:
        error = f"no answer in {policy.timeout_seconds:g} s"
        return FailedDelivery(delivery, error, policy.retry_seconds(attempt))
    except Exception as error:  # whatever one endpoint causes must not stop the others' deliveries
        return FailedDelivery(delivery, _cause(error), policy.retry_seconds(attempt))
    if response.is_success:
        return None
    wait = policy.retry_seconds(attempt, retry_after(response.headers.get("Retry-After", "")))
    gone = response.status_code == httpx.codes.GONE
    return FailedDelivery(delivery, f"HTTP {response.status_code}", wait, gone)


def retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date. 0 if it is neither."""
    try:
        return float(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


async def _post(delivery: Delivery, tls: ssl.SSLContext) -> httpx.Response:
    """A bare transport follows no redirect, keeps no cookie and uses no proxy. Only headers are read."""
    id, body = messages.webhook_id(delivery.message), messages.body(delivery.message)
    headers = _HEADERS | signed_headers(id, int(time.time()), body, delivery.secrets)
    async with httpx.AsyncHTTPTransport(verify=tls) as transport:
        response = await transport.handle_async_request(
            httpx.Request("POST", delivery.url, headers=headers, content=body)
        )
        await response.aclose()
    return response


def _cause(error: BaseException) -> str:
    """The kind of error at the root, such as ConnectionRefusedError or SSLCertVerificationError."""
    while cause := error.__cause__ or (error.__context__ if not isinstance(error, OSError) else None):
        error = cause
    return _cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else type(error).__name__
