"""HTML from templates. A page runs no script and loads nothing, and its own policy holds it to that."""

import base64
import hashlib
import re
from datetime import UTC
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from ordfit.data.labels import spell
from ordfit.number_formats import format_p_value, format_percent, format_step
from ordfit.report.formats import MISSING, format_estimate
from ordfit.wording import counted

_STYLE = (files(__package__) / "templates" / "page.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()

POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; base-uri 'none'; form-action 'none'"
"""Also written into each page, so that it still holds for a saved copy."""

_FIELD = re.compile(r"`((?:[a-z_.: ]|&#34;)+)`")  # in escaped text


def with_code(message: str) -> Markup:
    """A message, with the request's fields that it names set as code."""
    return Markup(_FIELD.sub(r"<code>\1</code>", str(escape(message))))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"style": Markup(_STYLE), "policy": POLICY}
_TEMPLATES.filters |= {
    "counted": counted,
    "estimate": format_estimate,
    "p_value": lambda value: format_p_value(value) or MISSING,
    "percent": format_percent,
    "per_step": format_step,
    "timestamp": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
    "spell": spell,
    "whole": lambda value: MISSING if value is None else f"{int(value):,}",
    "with_code": with_code,
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
