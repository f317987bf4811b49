"""HTML from templates, and the scripts that it loads. A page reaches nothing but this service."""

import base64
import hashlib
from datetime import UTC
from importlib.resources import files

import jinja2
from markupsafe import Markup

from ordfit.data.labels import spell
from ordfit.report.formats import format_estimate
from ordfit.report.rendering import with_code
from ordfit.wording import counted

_STYLE = (files(__package__) / "templates" / "pages.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()

POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
)
SCRIPTS = {file.name: file.read_bytes() for file in (files(__package__) / "scripts").iterdir()}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"style": Markup(_STYLE)}
_TEMPLATES.filters |= {
    "counted": counted,
    "estimate": format_estimate,
    "spell": spell,
    "utc": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    "whole": lambda number: f"{number:,}",
    "with_code": with_code,
}


def render(template: str, path: str, **values: object) -> str:
    """The page that is served at `path`. Its links are relative, so that they hold under a proxy's prefix."""
    root = "../" * (path.count("/") - 1) or "./"
    return _TEMPLATES.get_template(template).render(values, root=root, path=path)
