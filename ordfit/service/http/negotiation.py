"""Whether a request is a browser's, which wants a page where a program wants JSON."""

import re

_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]*)?)")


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
