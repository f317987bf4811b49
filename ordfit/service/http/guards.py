"""Checks on every request before a route sees it: its Host, its Origin and the size of its body."""

import asyncio
import ipaddress
import zlib
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive

from ordfit.service.http.negotiation import list_header
from ordfit.service.http.problems import Problem

_CHUNK_BYTES = 1 << 18  # decompressed at a time, in about a millisecond
_GZIP_WBITS = 16 + zlib.MAX_WBITS  # zlib's way to ask for the gzip format
_PROXY_HEADERS = ("forwarded", "via", "x-real-ip")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_host(headers: Headers, allowed: Collection[str]) -> None:
    """Stop DNS rebinding: a site can point its name at 127.0.0.1, but the browser still sends the name."""
    name = _host_name(headers.get("host", ""))
    if not is_loopback(name) and name not in allowed:
        detail = (
            "This service listens on loopback, and answers only to localhost, 127.0.0.1 and [::1]. "
            "To put a proxy in front of it, add the proxy's name to ORDFIT_ALLOWED_HOSTS."
        )
        raise Problem(403, "foreign_host", detail)


def proxy_mark(request: Request) -> str | None:
    """What shows that the request came through a proxy, if anything does."""
    for name in request.headers:
        if name in _PROXY_HEADERS or name.startswith("x-forwarded-"):
            return f"the header {name.title()}"
    if request.scope["http_version"] == "1.0":  # the only mark of nginx's plain `proxy_pass`
        return "the version HTTP/1.0"
    if not is_loopback(_host_name(request.headers.get("host", ""))):
        return "a Host other than localhost"
    return None


def check_origin(method: str, headers: Headers, allowed: Collection[str]) -> None:
    """Stop cross-site request forgery. Following a link from another site to a report is allowed."""
    origin = headers.get("origin")
    authority = (origin or "").partition("://")[2].lower()
    own_origin = (
        origin is None or authority == headers.get("host", "").lower() or _host_name(authority) in allowed
    )
    own_site = headers.get("sec-fetch-site") not in ("cross-site", "same-site")
    link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if not (own_origin and (own_site or link)):
        detail = (
            "Pages from other origins may not call this service. If this is the service's own page behind a "
            "proxy, add the proxy's name to ORDFIT_ALLOWED_HOSTS."
        )
        raise Problem(403, "foreign_origin", detail)


def _host_name(authority: str) -> str:
    name, colon, port = authority.lower().rpartition(":")
    return (name if colon and port.isdigit() else authority.lower()).strip("[]")


def limit_body(receive: Receive, headers: Headers, limit: int) -> Receive:
    """Decompress the body, and refuse it as soon as it passes the limit, compressed or not."""
    if int(headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    receive = _counted(receive, limit)
    match list_header(headers, "content-encoding").strip().lower():
        case "" | "identity":
            return receive
        case "gzip" | "x-gzip":
            return _counted(_Gunzip(receive), limit)
    detail = "The only Content-Encoding that this service reads is gzip."
    raise Problem(415, "unsupported_encoding", detail, {"Accept-Encoding": "gzip"})


def _counted(receive: Receive, limit: int) -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return counted


def _too_large(limit: int) -> Problem:
    detail = f"The body, as sent or as unpacked, is above the limit `body_bytes` of {limit:,}."
    return Problem(413, "body_too_large", detail)


class _Gunzip:
    """Decompresses one chunk for each call, so that a small body cannot become a large one in memory."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._member = zlib.decompressobj(_GZIP_WBITS)
        self._compressed = b""
        self._more = True

    async def __call__(self) -> Message:
        if self._compressed:
            await asyncio.sleep(0)  # nothing else here yields to the event loop
        else:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._compressed, self._more = message.get("body", b""), message.get("more_body", False)
        if self._member.eof and self._compressed:  # gzip streams may be joined end to end
            self._member = zlib.decompressobj(_GZIP_WBITS)
        try:
            chunk = self._member.decompress(self._compressed, _CHUNK_BYTES)
        except zlib.error:
            raise _not_gzip() from None
        self._compressed = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
        more = self._more or bool(self._compressed)
        if not more and not self._member.eof:
            raise _not_gzip()
        return {"type": "http.request", "body": chunk, "more_body": more}


def _not_gzip() -> Problem:
    return Problem(400, "malformed_gzip", "The body is marked as gzip, but is not a whole gzip stream.")
