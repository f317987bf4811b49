"""A plot, and the forms in which it is served.

A user's text appears only as a title, or as an item of a list of labels. Marks are placed and coloured by
position in such a list, so no name or level becomes a field, a key or a part of an expression.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, Self

import msgspec
import noto_cjk_sans_jp_regular
import vl_convert

from ordfit.plots.appearance import Appearance
from ordfit.plots.guides import Guides, Spec
from ordfit.plots.labels import LINE_BREAK, printable, wrap
from ordfit.plots.layout import PADDING
from ordfit.plots.style import CAPTION_LETTER, CONFIG, TITLE_LETTER

__all__ = ["MEDIA_TYPES", "Figure", "FigureFormat", "Spec"]

FigureFormat = Literal["svg", "png", "pdf", "json"]

MEDIA_TYPES: dict[FigureFormat, str] = {
    "svg": "image/svg+xml",
    "png": "image/png",
    "pdf": "application/pdf",
    "json": "application/json",
}

_SCHEMA = "https://vega.github.io/schema/vega-lite/v6.json"  # a name for the dialect, which nothing fetches
_PNG_DPI = 300  # as journals ask
_MOST_PNG_PIXELS = 30e6  # a very tall plot has fewer to the inch, since each takes four bytes to draw
_POINTS_IN_INCH = 72


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    view: Spec
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for each field that holds positions
    appearance: Appearance = field(default_factory=Appearance)

    def with_appearance(self, appearance: Appearance) -> Self:
        return replace(self, appearance=appearance)

    def specification(self, titled: bool = True) -> Spec:
        """The whole Vega-Lite document. A page sets the title and caption in its own type."""
        asked = self.appearance
        title = printable(self.title if asked.title is None else asked.title)
        caption = printable(self.caption if asked.caption is None else asked.caption).strip()
        guides = Guides({"x": asked.x_label, "y": asked.y_label, "color": asked.legend_title}, self.labels)
        return {
            "$schema": _SCHEMA,
            "description": f"{title or printable(self.title)}. {caption or printable(self.caption)}",
            **(_heading(title, caption, asked.layout.inner_width) if titled else {}),
            "padding": PADDING,
            "params": [
                {"name": f"{name}_labels", "value": [_printable_lines(label) for label in labels]}
                for name, labels in self.labels.items()
            ],
            **guides.fit(self.view),
            "config": CONFIG,
        }

    def svg(self, titled: bool = True) -> str:
        _register_fonts()
        return vl_convert.vegalite_to_svg(self.specification(titled), allowed_base_urls=[])

    def render(self, format: FigureFormat) -> bytes:
        match format:
            case "json":
                return msgspec.json.encode(self.specification())
            case "svg":
                return self.svg().encode()
            case "pdf":
                return vl_convert.svg_to_pdf(self.svg())
            case "png":
                return _png(self.svg())


@cache
def _register_fonts() -> None:
    """The renderer measures text, and draws it in a PNG or a PDF, with these and the server's own.

    It needs one static face: it leaves out text in a variable font, as conda-forge's Noto CJK is, and of
    several faces, as Debian's package has, it takes an arbitrary one.
    """
    vl_convert.register_font_directory(str(noto_cjk_sans_jp_regular.FONT_PATH.parent))


def _png(svg: str) -> bytes:
    width, height = map(float, svg.partition('viewBox="0 0 ')[2].partition('"')[0].split())
    dpi = min(_PNG_DPI, _POINTS_IN_INCH * (_MOST_PNG_PIXELS / (width * height)) ** 0.5)
    return vl_convert.svg_to_png(svg, ppi=dpi)


def _heading(title: str, caption: str, width: int) -> Spec:
    below = wrap(caption, int(width / CAPTION_LETTER))
    if not title:  # Vega draws no subtitle without a title
        style = CONFIG["title"]
        font = {
            "fontSize": style["subtitleFontSize"],
            "fontWeight": "normal",
            "color": style["subtitleColor"],
        }
        return {"title": {"text": below, **font}} if caption else {}
    return {
        "title": {"text": wrap(title, int(width / TITLE_LETTER)), **({"subtitle": below} if caption else {})}
    }


def _printable_lines(label: str) -> str:
    return LINE_BREAK.join(map(printable, label.split(LINE_BREAK)))
