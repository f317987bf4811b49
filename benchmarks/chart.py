"""The benchmark's chart: one row of points for each workload, on a logarithmic axis."""

import vl_convert

from benchmarks.tables import DOCS


def draw_chart(rates: dict[str, dict[str, float]]) -> None:
    """`rates` holds each workload's effective draws per second, by tool."""
    points = [
        {"workload": workload, "tool": tool, "rate": rate}
        for workload in rates
        for tool, rate in rates[workload].items()
        if rate  # a fit that has not converged has no place on this axis
    ]
    x = {"field": "rate", "type": "quantitative", "scale": {"type": "log"}}
    x |= {
        "title": "Effective draws per second (log scale)",
        "axis": {"values": [10**k for k in range(-3, 6)]},
    }
    tools = {"field": "tool", "title": None, "legend": {"orient": "top"}}
    order = {"domain": ["ordfit", "ordfit, auto", "Bambi", "brms"]}
    specification = {
        "width": 520,
        "height": 30 * len(rates),
        "data": {"values": points},
        "encoding": {"x": x, "y": {"field": "workload", "sort": list(rates), "title": None}},
        "layer": [
            {"mark": {"type": "line", "color": "#bbb"}, "encoding": {"detail": {"field": "workload"}}},
            {
                "mark": {"type": "point", "filled": True, "size": 110, "opacity": 1},
                "encoding": {
                    "color": tools
                    | {"scale": order | {"range": ["#0072b2", "#009e73", "#e69f00", "#666666"]}},
                    "shape": tools | {"scale": order},
                },
            },
        ],
        "config": {"view": {"stroke": None}, "axis": {"labelFontSize": 12, "titleFontSize": 12}},
    }
    (DOCS / "images" / "speed.svg").write_text(vl_convert.vegalite_to_svg(specification))
