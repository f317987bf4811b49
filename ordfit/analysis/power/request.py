"""What a caller may ask of a power job."""

from typing import Annotated

from pydantic import Field, RootModel

from ordfit.analysis.simulation import ParameterValues, SimulationRequest
from ordfit.model.methods import MethodName
from ordfit.model.request import Request, SamplerRequest, Tag

MOST_SIZES = 100
DEFAULT_REPLICATES: dict[MethodName, int] = {"ml": 1000, "nuts": 200}


class PowerOptions(Request):
    sizes: list[Annotated[int, Field(ge=2, le=10**12)]] = Field(
        min_length=1,
        max_length=MOST_SIZES,
        description="To try: observations in all arms together, or with `group` its levels.",
    )
    group: str | None = Field(None, description="The grouping, such as `site`, whose levels `sizes` count.")
    hypothesis: str = Field(
        description="As for /hypotheses. `b[arm=new] = 0` is two-sided, and `b[arm=new] > 0` one-sided."
    )
    replicates: int | None = Field(None, ge=10, description="At each size: 1,000 by `ml` and 200 by `nuts`.")
    alpha: float = Field(0.05, gt=0, lt=1, description="The level of the test.")
    target: float = Field(0.8, gt=0, lt=1, description="The power for which a size is sought.")
    seed: int | None = Field(None, ge=0, le=2**32 - 1, description="Drawn at random unless set.")


class PowerFromValues(PowerOptions, SimulationRequest):
    """A simulation's body. Its rows are a pattern, which is repeated or thinned to each size."""

    method: MethodName = Field("ml", description="By which each replicate is fitted.")


class PowerFromFit(PowerOptions):
    """A finished fit gives the model, the pattern of rows, and the true values."""

    job: str = Field(description="The id of the fit.")
    parameters: ParameterValues = Field(
        default_factory=dict, description="Name → value, in place of its estimate."
    )
    method: MethodName | None = Field(None, description="By which each replicate is fitted: the fit's own.")
    sampler: SamplerRequest | None = Field(None, description="In place of the fit's settings.")
    name: Tag | None = Field(None, description="The caller's name for the job.")
    tags: list[Tag] = Field(default_factory=list, max_length=50, description="Lists filter on these.")


class PowerRequest(RootModel[PowerFromValues | PowerFromFit]):
    """A body with `job` starts from that fit, and any other from stated values."""
