"""HTTP requests, retried with exponential backoff while the service is down or busy."""

import ipaddress
import random
import ssl
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, BinaryIO, ClassVar

import httpx
import msgspec

from ordfit.client.errors import InvalidRequest, OrdfitError, ServiceError, Unreachable
from ordfit.client.records import Problem

Json = dict[str, Any]
INTERRUPTS = (KeyboardInterrupt, SystemExit)

_RETRIED_STATUSES = {429, 502, 503, 504}
_FIRST_CONTACT_SECONDS = 2.0  # an address that has never answered is more likely wrong than restarting
_RESPONSE_SECONDS = 900.0  # a large upload or batch is checked before it is answered
_CLEAN_UP_SECONDS = 5.0
_CONNECT_SECONDS = 10.0
_WAIT_MARGIN_SECONDS = 30.0  # beyond the wait that a request asks for
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 5.0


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

    def get(self, path: str, query: Mapping[str, Any] | None = None, wait: int = 0) -> Json:
        return self._decode(self.send("GET", path, query=query, wait=wait))

    def post(self, path: str, body: object = None) -> Json:
        """For requests that store nothing new."""
        return self._decode(self.send("POST", path, None if body is None else encode(body)))

    def create(
        self,
        path: str,
        content: bytes,
        query: Mapping[str, Any] | None = None,
        media_type: str = "application/json",
        collection: str | None = None,
    ) -> Json:
        """POST under an idempotency key, so that a retry cannot create a second resource.

        `collection` is where the resource then lives, if not under `path`.
        """
        headers = {"Idempotency-Key": str(uuid.uuid4()), "Content-Type": media_type}
        try:
            return self._decode(self.send("POST", path, content, query, headers))
        except INTERRUPTS:
            # The request may have arrived. Repeating it with the same key gives the id to delete.
            with suppress(OrdfitError):
                created = self._decode(self.send("POST", path, content, query, headers, once=True))
                self.clean_up("DELETE", f"{collection or path}/{created['id']}")
            raise

    def clean_up(self, method: str, path: str) -> None:
        """Cancel or delete with one short attempt, whose failure must not hide an earlier exception."""
        with suppress(OrdfitError):
            self.send(method, path, once=True)

    def pages(self, path: str, query: Mapping[str, Any]) -> Iterator[Json]:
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
        once: bool = False,
        into: BinaryIO | None = None,
    ) -> bytes:
        """The response's body, unless it is written `into` a file as it arrives."""
        fields = {"Prefer": f"wait={wait}"} if wait else {}
        if content is not None:
            fields |= {"Content-Type": "application/json", "Content-Length": str(len(content))}
        seconds = _CLEAN_UP_SECONDS if once else wait + _WAIT_MARGIN_SECONDS if wait else _RESPONSE_SECONDS
        request = self._http.build_request(
            method,
            path,
            content=content and in_chunks(content),
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={**fields, **(headers or {})},
            timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
        )
        backoff, failing_since = _FIRST_BACKOFF_SECONDS, None
        while True:
            pause, backoff = backoff * random.uniform(0.5, 1), min(2 * backoff, _MAX_BACKOFF_SECONDS)
            try:
                with closing(self._http.send(request, stream=True)) as response:
                    if into is not None and response.is_success:
                        into.seek(0)  # an earlier attempt may have been cut short
                        into.truncate()
                        into.writelines(response.iter_bytes())
                        return b""
                    response.read()
            except httpx.RequestError as error:
                failure: OrdfitError = Unreachable(
                    f"No ordfit service answers at {self.url}: {error or 'timed out'}."
                )
                self._answered |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                self._answered = True
                deleted_by_earlier_attempt = failing_since and (method, response.status_code) == (
                    "DELETE",
                    404,
                )
                if response.is_success or deleted_by_earlier_attempt:
                    return response.content
                failure = self._error(response)
                if response.status_code not in _RETRIED_STATUSES:
                    raise failure
                if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                    pause += int(retry_after)
            failing_since = failing_since or time.monotonic()
            patience = self.patience if self._answered else min(self.patience, _FIRST_CONTACT_SECONDS)
            if once or time.monotonic() + pause > failing_since + patience:
                raise failure
            time.sleep(pause)

    def _decode(self, content: bytes) -> Json:
        try:
            return msgspec.json.decode(content, type=Json)
        except msgspec.DecodeError:
            raise Unreachable(f"What answers at {self.url} is not an ordfit service.") from None

    def _error(self, response: httpx.Response) -> OrdfitError:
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


class Resource:
    """A job or a batch on the service. `document` is the service's JSON, as it was last read."""

    collection: ClassVar[str] = "/v1/jobs"

    def __init__(self, transport: Transport, document: Json) -> None:
        self._transport, self.document = transport, document
        self.id: str = document["id"]
        self._path = f"{self.collection}/{self.id}"

    def delete(self) -> None:
        """Remove it from the service, with its data and results."""
        self._transport.send("DELETE", self._path)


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


def in_chunks(content: bytes, size: int = 1 << 20) -> list[bytes]:
    """httpx copies the rest of a chunk after each partial write, which is quadratic in one large chunk."""
    return [content[start : start + size] for start in range(0, len(content), size)]
