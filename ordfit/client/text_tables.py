"""Tables and paragraphs as plain text or as HTML. A user's text is escaped in both."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from ordfit.number_formats import decimals_for

# Control codes, and the Unicode marks that break a line or reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_PADDED_WIDTH = 60  # one long label must not push every row's numbers off the screen
_MAX_DECIMALS, _MAX_FIXED_POINT = 8, 1e9  # beyond either, scientific notation is shorter


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def format_number(value: float | None, standard_error: float | None = None, decimals: int = 3) -> str:
    """Uses more decimals where the standard error needs them."""
    if value is None:
        return ""
    if standard_error:
        decimals = max(decimals, decimals_for(standard_error))
    if decimals > _MAX_DECIMALS or abs(value) >= _MAX_FIXED_POINT:
        return f"{value:.3e}"
    return f"{value:z.{decimals}f}"


@dataclass(frozen=True)
class TextTable:
    """The first `label_columns` are aligned left and the others right. Empty columns are left out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_columns: int = 1

    def text(self) -> str:
        columns = []
        for align, cells in self._columns():
            widths = sorted(map(cell_len, cells))
            width = min(widths[-1], max(_MAX_PADDED_WIDTH, widths[len(widths) // 2]))
            padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
            columns.append([cell + gap if align == "left" else gap + cell for cell, gap in padded])
        return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))

    def html(self) -> str:
        columns = []
        for align, (name, *cells) in self._columns():
            style = f'style="text-align: {align}"'
            body = [f"<td {style}>{html.escape(cell)}</td>" for cell in cells]
            columns.append([f"<th {style}>{html.escape(name)}</th>", *body])
        rows = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        return rows and f"<table>{rows}</table>"

    def _columns(self) -> list[tuple[str, list[str]]]:
        """The alignment of each, and its header and cells."""
        return [
            ("left" if index < self.label_columns else "right", [*map(printable, column)])
            for index, column in enumerate(zip(self.header, *self.rows, strict=True))
            if any(column[1:])
        ]


Block = TextTable | Sequence[str]
"""A table, or the lines of a paragraph."""


def as_text(blocks: Sequence[Block]) -> str:
    parts = (one.text() if isinstance(one, TextTable) else "\n".join(map(printable, one)) for one in blocks)
    return "\n\n".join(filter(None, parts))


def as_html(blocks: Sequence[Block]) -> str:
    parts = (one.html() if isinstance(one, TextTable) else _paragraph(one) for one in blocks if one)
    # Without these classes, a notebook would typeset whatever stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _paragraph(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(html.escape(printable(line)) for line in lines)}</p>"
