"""How a figure's width is shared among its panels and their labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ordfit.plots.labels import line_count, longest_line
from ordfit.plots.style import BOLD_LETTER, LETTER, LINE, WIDTH

GAP = 22  # pixels between panels
PADDING = 8  # around a figure
_AXIS = 52  # a y axis of numbers, with its title
Y_TITLE = 20  # of that, which an axis without a title leaves to the data
_AXIS_LETTERS = 4  # that fit in its place
_OVERHANG = 12  # of an x axis's last label
_NARROWEST_PANEL = 140
_MOST_COLUMNS = 4
_TICK_SPACING = 60
_LABELS_SHARE = 0.36  # of the width, which the labels of rows may take


@dataclass(frozen=True)
class FigureLayout:
    width: int = WIDTH  # of the whole figure, in pixels

    @property
    def inner_width(self) -> int:
        return self.width - 2 * PADDING

    @property
    def data_width(self) -> int:
        """Of one panel beside an axis of numbers."""
        return self.inner_width - _AXIS - _OVERHANG

    @property
    def label_letters(self) -> int:
        """The longest line of a row's label."""
        return int(_LABELS_SHARE * self.width / LETTER)

    def columns(self, panels: int, narrowest: float = _NARROWEST_PANEL, labels: Sequence[str] = ("",)) -> int:
        """The fewest columns that need no more rows than the most that fit beside these labels."""
        fitting = (self.width_beside(labels) + GAP) // (max(narrowest, _NARROWEST_PANEL) + GAP)
        return math.ceil(panels / math.ceil(panels / min(max(fitting, 1), _MOST_COLUMNS)))

    def panel_width(self, columns: int, axis: int = 0) -> int:
        """`axis` is the room that each panel's own y axis takes."""
        return (self.data_width - (columns - 1) * (GAP + axis)) // columns

    def width_beside(self, labels: Sequence[str], columns: int = 1) -> int:
        """The width that is left for each panel beside these labels of a y axis."""
        beyond_axis = LETTER * max(0, longest_line(labels) - _AXIS_LETTERS)
        return self.panel_width(columns) - int(beyond_axis / columns)

    def ticks(self, columns: int) -> int:
        """On each panel's axis of numbers."""
        return max(3, self.panel_width(columns) // _TICK_SPACING)

    def heading_letters(self, columns: int) -> int:
        return letters_above(self.panel_width(columns))


def letters_above(width: float) -> int:
    """How many fit above a panel of so many pixels."""
    return int((width + GAP / 2) / BOLD_LETTER)


def panel_height(panels: int) -> int:
    return {1: 240, 2: 200}.get(panels, 130)


def row_height(labels: Sequence[str], least: int) -> int:
    return max(least, LINE * line_count(labels) + 6)
