"""What a caller can ask of a plot."""

import re
from collections.abc import Sequence
from typing import Annotated

import msgspec
from pydantic import Field

from ordfit.analysis.effects.measures import Measure
from ordfit.analysis.predictions.scales import Probs, Scale
from ordfit.data.labels import Label, is_label
from ordfit.errors import Fault, InvalidInput
from ordfit.likelihood.probabilities import Groups
from ordfit.plots.appearance import Appearance
from ordfit.wording import quote

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,|$)"
_TRUE_VALUE = re.compile(rf"{_NUMBER}|\s*(\S.*?\])\s*[:=]{_NUMBER}", re.DOTALL)
_Finite = Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]


class PlotOptions(Appearance):
    parameters: tuple[str, ...] = Field(
        (), description="Names, classes (`b`, `sd`) or a grouping's random effects (`r[judge]`)."
    )
    along: str | None = Field(None, description="The predictor on the axis.")
    by: str | None = Field(None, description="The column with a panel or a bar for each of its values.")
    group: str | None = Field(None, description="The grouping whose random effects `intervals` shows.")
    truth: tuple[str, ...] = Field(
        (), description='True values to draw in: `b[x]=1.5,threshold[1]=0`, or `{"b[x]": 1.5}`.'
    )
    at: tuple[str, ...] = Field(
        (), description='Where to hold other predictors: `gpa=3.5`, repeated, or `{"gpa": 3.5}`.'
    )
    average: bool = Field(False, description="Average over the fitted rows instead of holding predictors.")
    groups: Groups | None = Field(None, description="How random effects enter, as in predictions.")
    scale: Scale | None = Field(None, description="What `curves` shows, or `contrasts` compares.")
    contrast: tuple[str, ...] = Field(
        (), description="What `contrasts` compares: `pairwise`, `reference`, or twice for two values."
    )
    measure: Measure | None = Field(
        None, description="Of `contrasts`, as in effects. By default `difference`."
    )
    probs: Probs | None = Field(None, description="The probabilities of `quantile`. Repeat for more.")

    def column(self) -> str | None:
        """For a plot that has room for one column, which either option may name."""
        if self.along is not None and self.by is not None:
            raise refusal("by", "This plot shows one column. Give `by` or `along`, not both.")
        return self.along if self.by is None else self.by

    def held(self) -> dict[str, Label]:
        """`at`, by predictor."""
        values: dict[str, Label] = {}
        for text in self.at:
            name, equals, value = text.partition("=")
            try:
                as_pair = equals and not text.startswith("{")
                values |= {name: value} if as_pair else msgspec.json.decode(text, type=dict[str, Label])
            except msgspec.DecodeError:
                detail = f'Write `at` as gpa=3.5 or {{"gpa": 3.5}}, not {quote(text)}.'
                raise refusal("at", detail) from None
        for name in (name for name, value in values.items() if not is_label(value)):
            raise refusal("at", f"`at` gives no value for {quote(name)}.")
        return values

    def true_values(self, names: Sequence[str]) -> dict[str, float]:
        """`truth`, by parameter. Bare numbers stand for `names`, in order."""
        pairs = [pair for text in self.truth for pair in _true_values(text)]
        bare = [value for name, value in pairs if name is None]
        if bare and len(bare) != len(names):
            detail = (
                f"`truth` gives {len(bare):,} without a name, but the parameters number {len(names):,}. "
                "Give a value for each, or name them: b[x]=1.5."
            )
            raise refusal("truth", detail)
        return dict(zip(names, bare, strict=False)) | {
            name: value for name, value in pairs if name is not None
        }


def refusal(option: str, detail: str) -> InvalidInput:
    return InvalidInput(Fault(f"/query/{option}", detail))


def _true_values(text: str) -> list[tuple[str | None, float]]:
    pairs: list[tuple[str | None, float]] = []
    try:
        if text.lstrip().startswith("{"):
            return list(msgspec.json.decode(text, type=dict[str, _Finite]).items())
        position = 0
        while found := _TRUE_VALUE.match(text, position):
            pairs.append((found[2], msgspec.convert(float(found[1] or found[3]), _Finite)))
            position = found.end()
        if position == len(text):
            return pairs
    except msgspec.DecodeError:
        pass
    raise refusal("truth", f'Write `truth` as b[x]=1.5,threshold[1]=0 or {{"b[x]": 1.5}}, not {quote(text)}.')
