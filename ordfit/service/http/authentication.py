"""Authentication by API key. Under `ordfit serve`, until a key is made, a local caller needs none."""

import asyncio
import base64
import time
from functools import partial

from starlette.datastructures import Headers
from starlette.requests import Request

from ordfit.service.http.guards import proxy_mark
from ordfit.service.http.negotiation import list_header, prefers_html
from ordfit.service.http.problems import Problem
from ordfit.store import keys
from ordfit.store.postgres.database import AsyncDatabase
from ordfit.store.records import LOCAL_OWNER

# Long enough to save a busy caller nearly every query, and short enough that revoking a key seems instant.
_CACHE_SECONDS = 0.05
_BEARER = b"www-authenticate", b'Bearer realm="ordfit"'
_BASIC = b"www-authenticate", b'Basic realm="ordfit", charset="UTF-8"'


class Authenticator:
    def __init__(self, database: AsyncDatabase, keyless: bool) -> None:
        self._database = database
        self._keyless = keyless
        # For each key, the query for its owner and when that expires. Concurrent requests share the query.
        self._cache: dict[str | None, tuple[asyncio.Task[str | None], float]] = {}

    async def owner_of(self, request: Request) -> str:
        authorization = request.headers.get("authorization")
        owner = await self.owner(authorization, list_header(request.headers, "accept"))
        if authorization is None and (mark := proxy_mark(request)):
            detail = (
                f"The request has {mark}, so it seems to come through a proxy. Without keys this service is "
                "for one person on its own machine. To share it, make keys with `ordfit keys create OWNER`."
            )
            raise Problem(403, "proxy_without_keys", detail)
        return owner

    async def owner(self, authorization: str | None, accept: str) -> str:
        key = None if authorization is None else _key(authorization)
        now = time.monotonic()
        lookup, expires = self._cache.get(key, (None, now))
        if lookup is None or now >= expires:
            lookup = asyncio.create_task(self._find_owner(key))
            lookup.add_done_callback(partial(self._forget_unless_found, key))
            self._cache[key] = lookup, now + _CACHE_SECONDS
        if (found := await asyncio.shield(lookup)) is None:
            raise _unauthorized(key, accept)
        return found

    def _forget_unless_found(self, key: str | None, lookup: asyncio.Task[str | None]) -> None:
        if lookup.cancelled() or lookup.exception() or lookup.result() is None:
            self._cache.pop(key, None)

    async def _find_owner(self, key: str | None) -> str | None:
        if key is not None:
            return await self._database.read(keys.owner_of, key)
        # Revoked keys count: to revoke the last one, which may have leaked, must not open the service.
        if self._keyless and len(await self._database.read(keys.list_all)) > 0:
            self._keyless = False
        return LOCAL_OWNER if self._keyless else None


def _key(authorization: str) -> str:
    """Under Basic the key is the password, or else the user name. A malformed header gives an empty key."""
    scheme, _, credentials = authorization.strip().partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip() if scheme.lower() == "bearer" else ""
    try:
        user, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        return ""
    return password or user


def _unauthorized(key: str | None, accept: str) -> Problem:
    cause = "This service needs a key." if key is None else "The key is unknown, or has been revoked."
    detail = (
        f"{cause} Send `Authorization: Bearer KEY`, or HTTP Basic with the key as the password. "
        "`ordfit keys create` makes one."
    )
    # A line for each, because a browser reads only the first challenge of a line. It answers only to Basic,
    # and must do so for a page's scripts and their calls too.
    challenges = [_BASIC] if prefers_html(accept) else [_BEARER, _BASIC]
    return Problem(401, "unauthorized", detail, Headers(raw=challenges))
