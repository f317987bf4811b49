"""`calibration`: predicted probabilities against what happened, in rows that the fit has not seen."""

from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.figure import Figure
from ordfit.plots.labels import column_name, fitted
from ordfit.plots.layout import FigureLayout
from ordfit.plots.options import PlotOptions
from ordfit.plots.style import ACCENT, RULE
from ordfit.results.fit import StoredFit
from ordfit.results.scores import CrossValidation, Scores
from ordfit.wording import counted

_MOST_PANELS = 10
_TALLEST = 280  # pixels, of a panel


def calibration(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    if fit.result.cv is None:
        detail = (
            "Calibration needs rows that the fit has not seen. Fit again with `cross_validation`, or POST "
            "held-out rows to this path, as to /scores."
        )
        raise InvalidInput(Fault("/path/kind", detail))
    return calibration_figure(fit, fit.result.cv, options.layout)


def calibration_figure(fit: StoredFit, scores: Scores, layout: FigureLayout) -> Figure:
    if not scores.calibration:
        raise InvalidInput(Fault("/path/kind", " ".join(["No row could be scored.", *scores.notes])))
    shown = [scores.calibration[index] for index in vl.evenly_spaced(len(scores.calibration), _MOST_PANELS)]
    data: list[vl.Row] = []
    for panel, threshold in enumerate(shown):
        data += [{"panel": panel, **each.model_dump()} for each in threshold.bins]
        data += vl.rows(panel=panel, ideal=[0.0, 1.0])

    columns = layout.columns(len(shown))
    width = layout.panel_width(columns)
    ticks = {"values": [0, 0.5, 1] if columns > 1 else [0, 0.25, 0.5, 0.75, 1], "labelFlush": True}
    x = vl.percent_axis("predicted", "Predicted probability", domain=[0, 1])
    y = vl.percent_axis("observed", "Observed share", domain=[0, 1])
    x["axis"] |= ticks
    y["axis"] |= ticks
    span = {"x": vl.field("predicted"), "y": vl.field("lower"), "y2": {"field": "upper"}}
    layers = [
        vl.mark(
            "line", "ideal", x=vl.field("ideal"), y=vl.field("ideal"), color=RULE, size=1, strokeDash=[4, 3]
        ),
        vl.mark("rule", "observed", color=ACCENT, size=1.2, **span),
        vl.mark("circle", "observed", x=x, y=y, color=ACCENT, size=36, opacity=1),
    ]
    room = layout.heading_letters(columns)
    events = fitted([f"Above {_lower_side(each.event, fit.model.response)}" for each in shown], room)
    slopes = ["" if each.slope is None else f"\nSlope {each.slope:.2f}".replace("-", "−") for each in shown]

    source = f"{scores.folds:,}-fold cross-validation" if isinstance(scores, CrossValidation) else "new rows"
    caption = (
        f"From {source}, with {counted(scores.observations, 'observation')}. Each point holds those with "
        "similar predictions, and its line is Wilson's interval. Well-calibrated predictions lie on the "
        "diagonal, with a slope of 1 in log odds."
    )
    if len(shown) < len(fit.model.categories) - 1:
        caption += f" Shown are {len(shown)} of the thresholds."
    bound = "cut" if fit.model.is_continuous else "category"
    return Figure(
        f"Calibration of the probability that {column_name(fit, fit.model.response)} is above each {bound}",
        caption,
        vl.faceted(vl.layered(data, layers, min(width, _TALLEST), width), columns),
        {"panel": [event + slope for event, slope in zip(events, slopes, strict=True)]},
    )


def _lower_side(event: str, response: str) -> str:
    """`none`, of `P(relief > none)`."""
    return event.removeprefix(f"P({response} > ").removesuffix(")")
