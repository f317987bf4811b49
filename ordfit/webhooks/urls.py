"""The URLs that an endpoint may have. One may hold a token, so no error quotes it."""

import re

import httpx

_HOST = re.compile(rb"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F:.]+")  # a name, or an IP address
_PORTS = range(1, 2**16)


class BadUrl(ValueError):
    """Not a URL that messages can be sent to."""


def checked(text: str) -> str:
    """The URL in its normal form. Raises BadUrl."""
    malformed = BadUrl("It must look like https://host/path or http://host:port/path.")
    try:
        url = httpx.URL(text)
        httpx.Request("POST", url)  # which also decodes an international host name
    except (httpx.InvalidURL, UnicodeError):
        raise malformed from None
    if url.scheme not in ("http", "https") or not _HOST.fullmatch(url.raw_host):
        raise malformed
    if url.port is not None and url.port not in _PORTS:
        raise BadUrl("Its port must be from 1 to 65535.")
    if url.userinfo:
        raise BadUrl("It cannot hold a user name or password. The signature proves who sent a message.")
    return str(url.copy_with(fragment=None))


def without_query(url: str) -> str:
    """For showing to the operator."""
    address, separator, _ = url.partition("?")
    return f"{address}?***" if separator else address
