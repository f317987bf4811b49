"""The headers in which a caller lists what it sends, accepts or prefers."""

import re

from starlette.datastructures import Headers

_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]*)?)")


def list_header(headers: Headers, name: str) -> str:
    """Several lines of such a header are one list (RFC 9110, 5.3)."""
    return ", ".join(headers.getlist(name))


def prefers_html(accept: str) -> bool:
    """Whether the Accept header names HTML, and ranks it above any JSON that it names (RFC 9110, 12.5.1)."""
    html, json = 0.0, 0.0
    for item in accept.lower().split(","):
        media_type, found = item.partition(";")[0].strip(), _QUALITY.search(item)
        quality = float(found[1]) if found else 1.0
        if media_type == "text/html":
            html = quality
        elif media_type.endswith("json"):
            json = max(json, quality)
    return html > json
