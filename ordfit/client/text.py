"""Tables and notes for people, as plain text or as HTML. Whatever a user wrote stays text in both."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

# Control codes, and the marks that break a line or reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_PADDING = 60  # one long label must not push every row's figures off the screen


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def figure(value: float | None, error: float | None = None, decimals: int = 3) -> str:
    """With more decimals where the standard error needs them to show two digits."""
    if value is None:
        return ""
    if error:
        decimals = max(decimals, 1 - math.floor(math.log10(error)))
    if decimals > 8 or abs(value) >= 1e9:
        return f"{value:.3e}"
    return f"{round(value, decimals) + 0.0:.{decimals}f}"


def p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 0.0001 else figure(value, decimals=4)


@dataclass(frozen=True)
class Grid:
    """The first `labels` columns are set left and the others right. Empty columns are left out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def _columns(self) -> list[tuple[bool, list[str]]]:
        columns = (
            [printable(text) for text in column] for column in zip(self.header, *self.rows, strict=True)
        )
        return [(index < self.labels, column) for index, column in enumerate(columns) if any(column[1:])]

    def text(self) -> str:
        padded = []
        for left, column in self._columns():
            width = min(max(map(cell_len, column)), _WIDEST_PADDING)
            gaps = ((text, " " * (width - cell_len(text))) for text in column)
            padded.append([text + gap if left else gap + text for text, gap in gaps])
        return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))

    def html(self) -> str:
        cells = [
            [
                f'<{tag} style="text-align: {"left" if left else "right"}">{_escape(text)}</{tag}>'
                for tag, text in zip(["th", *["td"] * len(self.rows)], column, strict=True)
            ]
            for left, column in self._columns()
        ]
        return (
            f"<table>{''.join('<tr>' + ''.join(row) + '</tr>' for row in zip(*cells, strict=True))}</table>"
        )


Block = Grid | Sequence[str]
"""A table, or the lines of a paragraph."""


def as_text(blocks: Sequence[Block]) -> str:
    parts = (one.text() if isinstance(one, Grid) else "\n".join(map(printable, one)) for one in blocks)
    return "\n\n".join(filter(None, parts))


def as_html(blocks: Sequence[Block]) -> str:
    parts = (
        one.html() if isinstance(one, Grid) else f"<p>{'<br>'.join(map(_escape, one))}</p>"
        for one in blocks
        if one
    )
    # A notebook would typeset whatever stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _escape(text: str) -> str:
    return html.escape(printable(text))
