"""Requests that are safe to repeat, and are repeated while the service is away or busy."""

import ipaddress
import random
import ssl
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import httpx
import msgspec

from ordfit.client.errors import InvalidRequest, OrdfitError, ServiceError, Unreachable
from ordfit.client.records import Problem

Document = dict[str, Any]
INTERRUPTS = (KeyboardInterrupt, SystemExit)

_BUSY = {429, 502, 503, 504}
_FIRST_CONTACT_SECONDS = 2.0  # an address that has never answered is more likely wrong than restarting
_ANSWER_SECONDS = 900.0  # a large upload or batch is checked before it is answered
_FAREWELL_SECONDS = 5.0


class Transport:
    def __init__(self, url: str, api_key: str | None, patience: float, progress: bool | None) -> None:
        address = _address(url)
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.patience, self.progress = patience, progress
        self._answered = False
        if api_key and not (api_key.isascii() and api_key.strip().isprintable()):
            raise OrdfitError("The API key holds characters that no key has.")
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            trust_env=not _is_loopback(address.host),  # data for this machine never goes through a proxy
            # Loading the certificates takes longer than a small fit, and plain HTTP never uses them.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, Any] | None = None, wait: int = 0) -> Document:
        return self._document(self.send("GET", path, query=query, wait=wait))

    def post(self, path: str, body: object = None) -> Document:
        """For requests that store nothing new."""
        return self._document(self.send("POST", path, None if body is None else encode(body)))

    def create(
        self,
        path: str,
        content: bytes,
        query: Mapping[str, Any] | None = None,
        media_type: str = "application/json",
    ) -> Document:
        """Under an idempotency key, so that however often it is sent, it makes one thing."""
        headers = {"Idempotency-Key": str(uuid.uuid4()), "Content-Type": media_type}
        try:
            return self._document(self.send("POST", path, content, query, headers))
        except INTERRUPTS:
            # It may have arrived, and nobody would know its id. The key finds it.
            with suppress(OrdfitError):
                made = self._document(self.send("POST", path, content, query, headers, leaving=True))
                self.tidy("DELETE", f"{path}/{made['id']}")
            raise

    def tidy(self, method: str, path: str) -> None:
        """A cancel or delete on the way out, which must neither linger nor hide the reason for leaving."""
        with suppress(OrdfitError):
            self.send(method, path, leaving=True)

    def pages(self, path: str, query: Mapping[str, Any]) -> Iterator[Document]:
        """The items of a list, fetched as they are needed."""
        page = self.get(path, query)
        yield from page["items"]
        while page["next"]:
            page = self.get(path, {**query, "cursor": page["next"]})
            yield from page["items"]

    def send(
        self,
        method: str,
        path: str,
        content: bytes | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        wait: int = 0,
        leaving: bool = False,
    ) -> bytes:
        fields = {"Content-Type": "application/json"} if content is not None else {}
        fields |= {"Prefer": f"wait={wait}"} if wait else {}
        seconds = _FAREWELL_SECONDS if leaving else wait + 30.0 if wait else _ANSWER_SECONDS
        if content:
            fields["Content-Length"] = str(len(content))
        request = self._http.build_request(
            method,
            path,
            content=content and in_pieces(content),
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={**fields, **(headers or {})},
            timeout=httpx.Timeout(seconds, connect=min(seconds, 10.0)),
        )
        attempts, failing_since = count(), None
        while True:
            attempt, failure = next(attempts), OrdfitError()
            pause = min(0.1 * 2 ** min(attempt, 6), 5.0) * random.uniform(0.5, 1)
            try:
                response = self._http.send(request)
            except httpx.RequestError as error:
                failure = Unreachable(f"No ordfit service answers at {self.url}: {error or 'timed out'}.")
                self._answered |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                self._answered = True
                if response.is_success or (attempt and method == "DELETE" and response.status_code == 404):
                    return response.content
                failure = self._refusal(response)
                if response.status_code not in _BUSY:
                    raise failure
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause += int(asked)
            failing_since = failing_since or time.monotonic()
            patience = self.patience if self._answered else min(self.patience, _FIRST_CONTACT_SECONDS)
            if leaving or time.monotonic() + pause > failing_since + patience:
                raise failure
            time.sleep(pause)

    def _document(self, content: bytes) -> Document:
        try:
            return msgspec.json.decode(content, type=Document)
        except msgspec.DecodeError:
            raise Unreachable(f"What answers at {self.url} is not an ordfit service.") from None

    def _refusal(self, response: httpx.Response) -> OrdfitError:
        status = response.status_code
        try:
            problem = msgspec.json.decode(response.content, type=Problem)
        except msgspec.DecodeError:
            answer = f"{status} {response.reason_phrase}"
            return Unreachable(f"{self.url} answered {answer}, and not as an ordfit service does.")
        hint = " The client takes its key from ORDFIT_API_KEY." if status == 401 else ""
        if status == 500:
            hint = f" That id is {response.headers.get('X-Request-Id')}."
        kind = InvalidRequest if status == 422 else ServiceError
        return kind(problem.detail + hint, status, problem.code, problem.errors)


def encode(body: object) -> bytes:
    try:
        return msgspec.json.encode(body, enc_hook=_builtin)
    except UnicodeEncodeError as error:
        raise OrdfitError(f"{error.object[:80]!r} is not valid Unicode text.") from None


def _builtin(value: Any) -> object:
    """NumPy's scalars and arrays, pandas's indexes, ranges and the like."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value)


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address
    raise OrdfitError("The service's URL must begin with http:// or https://, as in http://127.0.0.1:8000.")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def in_pieces(content: bytes, size: int = 1 << 20) -> list[bytes]:
    """httpx copies the rest of a piece after each partial write, which is quadratic in one large piece."""
    return [content[start : start + size] for start in range(0, len(content), size)]
