"""The look that all plots share."""

from typing import Any

import numpy as np

# Text of 13 pixels in a figure of 420 is 11 pixels on a small phone, and 7.5 points in a column of 85 mm.
WIDTH = 420
FONT_SIZE = 13
LINE = 15  # pixels from one line of a label to the next
LETTER, BOLD_LETTER, CAPTION_LETTER, TITLE_LETTER = 6.9, 7.4, 6.3, 8.0  # pixels, generously on average

INK = "#22272e"
MUTED = "#5b6470"
RULE = "#9aa3ad"
FAINT = "#e8ebee"
ACCENT = "#2f5f8f"
PALE = "#b4cbe0"
ALERT = "#c8451b"

# Okabe and Ito's colours, which have no order, so that chains are not taken for categories.
CHAINS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#000000")

# Viridis, short of the yellow that white paper swallows. Its lightness rises all the way, which keeps
# the order in grey and under every kind of colour blindness.
_VIRIDIS = ("440154", "482878", "3e4989", "31688e", "26828e", "1f9e89", "35b779", "6ece58", "b5de2b")

_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_TEXT = {
    "labelFontSize": FONT_SIZE,
    "titleFontSize": FONT_SIZE,
    "labelLineHeight": LINE,
    "titleLineHeight": LINE,
    "labelColor": INK,
    "titleColor": INK,
}

CONFIG: dict[str, Any] = {
    "font": _FONT,
    "aria": False,  # Vega-Lite would paste titles, which hold users' text, into an expression for each mark
    "view": {"stroke": None},
    "axis": {
        **_TEXT,
        "labelColor": MUTED,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelPadding": 4,
        "labelLimit": 0,
        "maxExtent": 400,  # of labels that the title stands clear of
        "domainColor": RULE,
        "tickColor": RULE,
        "tickSize": 4,
        "gridColor": FAINT,
    },
    "axisX": {"grid": False, "labelFlush": False, "labelSeparation": 6},
    "axisY": {"domain": False, "ticks": False},
    "legend": {
        **_TEXT,
        "orient": "top",
        "direction": "horizontal",
        "titleOrient": "top",
        "titleLimit": 0,
        "titlePadding": 7,
        "labelLimit": 0,
        "symbolType": "square",
        "symbolSize": 130,
        "symbolOpacity": 1,
        "symbolStrokeWidth": 0,
        "columnPadding": 10,
        "rowPadding": 3,
        "offset": 12,
    },
    "header": {
        **_TEXT,
        "labelAnchor": "start",
        "labelFontWeight": "bold",
        "labelPadding": 6,
        "titleOrient": "bottom",
        "titleFontWeight": "normal",
        "titlePadding": 5,
    },
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 15,
        "offset": 14,
        "subtitleColor": MUTED,
        "subtitleFontSize": FONT_SIZE,
        "subtitlePadding": 6,
        "subtitleLineHeight": 17,
    },
    "text": {"color": INK, "fontSize": FONT_SIZE, "lineHeight": LINE},
}


def palette(categories: int) -> list[str]:
    """One colour for each category, from dark to light."""
    anchors = np.array([list(bytes.fromhex(colour)) for colour in _VIRIDIS])
    ends = {2: (1.2, 6.5), 3: (0.8, 7.2), 4: (0.4, 7.6)}.get(categories, (0, 8))  # a few need not be so harsh
    places = np.linspace(*ends, categories)
    channels = [np.interp(places, np.arange(len(anchors)), channel) for channel in anchors.T]
    return ["#" + bytes(colour).hex() for colour in np.rint(channels).astype(int).T.tolist()]
