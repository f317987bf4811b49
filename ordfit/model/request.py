"""What a caller may ask for."""

from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    ModelWrapValidatorHandler,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from ordfit.data.labels import Label, is_label
from ordfit.families.structure import FamilyName, LinkName, ThresholdStructure
from ordfit.model.methods import AlgorithmName, MethodName, TermTestName
from ordfit.model.terms.categorical import Coding
from ordfit.wording import quote, suggestion

# These bound the work that a faulty body can cause. Each is far above what a model within `Limits` needs.
MAX_KEYS = 10_000  # of a field that names columns or parameters
MAX_LEVELS = 1_000_000
MAX_MARKERS = 100  # of one column, in `missing_values`
MAX_QUADRATURE = 255  # points
MAX_UNKNOWN_FIELDS = 50  # that are looked at
MAX_SUGGESTIONS = 20  # unknown fields for which a near name is sought


def _level(value: object) -> Label:
    if not is_label(value):
        raise PydanticCustomError("level", "A level is a number, a boolean, or text that is not blank")
    return value


_SCALARS = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]
_ENTRY = {"anyOf": [*_SCALARS, {"type": "null"}]}
_ROWS = {"type": "array", "title": "Rows", "items": {"type": "object", "additionalProperties": _ENTRY}}
_COLUMNS = {"type": "object", "title": "Columns", "additionalProperties": {"type": "array", "items": _ENTRY}}

Level = Annotated[Label, PlainValidator(_level), WithJsonSchema({"anyOf": _SCALARS})]
Levels = Annotated[list[Level], Field(max_length=MAX_LEVELS, fail_fast=True)]
Markers = Annotated[list[Level], Field(max_length=MAX_MARKERS, fail_fast=True)]
Data = Annotated[Any, WithJsonSchema({"anyOf": [_ROWS, _COLUMNS]})]
"""A list of rows or an object of columns. `Table.from_json` checks it, far faster than pydantic could."""
Tag = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class Request(BaseModel):
    """The base of every request body: frozen, strict about types, and closed to unknown fields.

    A fault takes kilobytes until it is reported, so a field that can hold many values needs `FailFast`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_nearest_field(cls, value: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(value, dict) and len(value) > len(cls.model_fields) + MAX_UNKNOWN_FIELDS:
            names = [*islice(value, len(cls.model_fields) + MAX_UNKNOWN_FIELDS), *cls.model_fields]
            value = {name: value[name] for name in names if name in value}  # enough to be refused
        try:
            return handler(value)
        except ValidationError as error:
            details: list[InitErrorDetails] = []
            for number, fault in enumerate(error.errors(include_url=False)):
                kind, message = fault["type"], fault["msg"]
                if kind == "extra_forbidden":
                    name = str(fault["loc"][-1])
                    hint = suggestion(name, cls.model_fields) if number < MAX_SUGGESTIONS else ""
                    hint = hint or f" The fields are {', '.join(cls.model_fields)}."
                    kind, message = "unknown_field", f"There is no field {quote(name)}.{hint}"
                custom = PydanticCustomError(kind, "{message}", {"message": message})
                details.append({"type": custom, "loc": fault["loc"], "input": fault["input"]})
            raise ValidationError.from_exception_data(cls.__name__, details) from None


class SamplerRequest(Request):
    """With nothing set but `algorithm` and `seed`, a run that does not converge is tried more carefully."""

    algorithm: AlgorithmName | None = Field(
        None,
        description="`auto` runs Metropolis chains where they pass every check, and otherwise NUTS. Unless "
        "set, a fit uses `nuts`, and its folds and a power job's replicates use `auto`.",
    )
    chains: int | None = Field(None, ge=1, le=64, description="4 unless set.")
    draws: int | None = Field(None, ge=10, le=1_000_000, description="Kept in each chain; 1,000 unless set.")
    warmup: int | None = Field(None, ge=0, le=1_000_000, description="Iterations that tune each chain.")
    seed: int | None = Field(None, ge=0, le=2**32 - 1, description="Drawn at random unless set.")
    adapt_delta: float | None = Field(None, gt=0, lt=1, description="The target acceptance rate.")
    max_treedepth: int | None = Field(None, ge=1, le=20, description="The log2 of the most steps in a draw.")


class CrossValidationRequest(Request):
    """K-fold cross-validation: the model is fitted again without each fold, and scored on it."""

    folds: int | None = Field(
        None, ge=2, le=1000, description="10 unless set, or fewer if `by` has fewer levels."
    )
    seed: int = Field(
        1, ge=0, le=2**32 - 1, description="Jobs on the same rows with one seed share their folds."
    )
    by: str | None = Field(None, description="A column whose levels are held out whole.")


class SurveyRequest(Request):
    """The columns that describe how the rows were sampled. Each is optional."""

    weights: str | None = Field(None, description="Sampling weights, on any scale.")
    strata: str | None = Field(None, description="The strata, within which units were sampled.")
    cluster: str | None = Field(None, description="The primary sampling units. They nest in the strata.")
    fpc: str | None = Field(None, description="Each stratum's population of units, or the share sampled.")


class ModelRequest(Request):
    """A model, apart from its data."""

    formula: str = Field(description="Such as `rating ~ temperature + contact + (1 | judge)`.")
    family: FamilyName = "cumulative"
    link: LinkName = "logit"
    method: MethodName = Field("nuts", description="Bayesian by NUTS, or maximum likelihood.")
    levels: Annotated[dict[str, Levels], FailFast()] = Field(
        default_factory=dict,
        max_length=MAX_KEYS,
        description="Column → its values in order. Makes the column categorical; a predictor's first level "
        "is its reference. Required for a text response.",
    )
    data_levels: Annotated[dict[str, Levels], FailFast()] = Field(
        default_factory=dict,
        max_length=MAX_KEYS,
        description="Column → the levels that its type declares, as a frame's ordered categorical does. "
        "Unlike `levels`, which win over them, they do not vouch that each is a real answer, and a predictor "
        "drops those that no row shows.",
    )
    contrasts: Annotated[dict[str, Coding], FailFast()] = Field(
        default_factory=dict,
        max_length=MAX_KEYS,
        description="Factor → its coding. Under `treatment`, the default, a coefficient is a level's "
        "distance from the first. Under `sum` it is from the mean of the levels, and the last has none.",
    )
    weights: str | None = Field(None, description="The column of counts.")
    survey: SurveyRequest | None = Field(
        None, description="With `ml`: sampling weights, strata and clusters."
    )
    disc: str | None = Field(
        None, description="Terms of the discrimination model, such as `temperature` or `(1 | item)`."
    )
    thresholds: ThresholdStructure = "flexible"
    thresholds_by: str | None = Field(None, description="A column whose every level has its own thresholds.")
    levels_by: Annotated[dict[str, Levels], FailFast()] = Field(
        default_factory=dict,
        max_length=MAX_KEYS,
        description="Level of `thresholds_by` → its categories, where it has only some of the response's. "
        "The others have probability zero there.",
    )
    missing: Literal["refuse", "drop"] = Field("refuse", description="What to do with incomplete rows.")
    missing_values: Annotated[dict[str, Markers], FailFast()] = Field(
        default_factory=dict,
        max_length=MAX_KEYS,
        description="Column → the values that mean missing in it, here and in rows to predict. `missing` "
        "then applies. An empty list says that the column's values are all real.",
    )
    keep: list[str] = Field(
        default_factory=list,
        max_length=MAX_KEYS,
        fail_fast=True,
        description="Columns to store beside the model's own, so that the fit can be checked `by` them.",
    )
    priors: Annotated[dict[str, str], FailFast()] = Field(
        default_factory=dict,
        max_length=MAX_KEYS,
        description='Class or parameter name → distribution, such as `{"b": "normal(0, 1.5)"}`.',
    )
    center: bool = Field(True, description="Put the threshold prior at the predictors' means, not at zero.")
    prior_only: bool = Field(False, description="Sample the prior.")
    sampler: SamplerRequest = Field(default_factory=SamplerRequest)
    interval: float = Field(0.95, gt=0, lt=1, description="The width of every interval.")
    test_parallel: bool = Field(False, description="With `ml`: test each term's parallel slopes.")
    test_terms: TermTestName = Field(
        "wald",
        description="How `term_tests` are made. `likelihood_ratio` needs `ml`, and refits for each term.",
    )
    quadrature: int | None = Field(
        None,
        ge=1,
        le=MAX_QUADRATURE,
        description="With `ml` and group terms: the points of adaptive quadrature for each coefficient. 1 is "
        "Laplace's approximation. Unless set, as many as leave the estimates unchanged, where affordable.",
    )
    cross_validation: CrossValidationRequest | None = Field(None, description="Adds `cv` to the result.")


class DataRequest(Request):
    """Either `data` or `dataset`."""

    data: Data = Field(None, description="A list of rows, or an object of columns.", repr=False)
    dataset: str | None = Field(None, description="The id of a stored data set, in place of `data`.")

    @model_validator(mode="after")
    def _one_source_of_data(self) -> Self:
        if self.data is None and self.dataset is None:
            raise PydanticCustomError("data", "Give `data` (rows or columns) or `dataset` (a data set's id).")
        if self.data is not None and self.dataset is not None:
            raise PydanticCustomError("data", "Give `data` or `dataset`, not both.")
        return self


class StackRequest(Request):
    """Columns of a questionnaire's items, to be read as one response with a row for each answer."""

    columns: list[str] = Field(
        min_length=2,
        max_length=MAX_KEYS,
        fail_fast=True,
        description="The items. The formula names the response that they become.",
    )
    item: Tag = Field("item", description="The new column that holds each item's name.")
    respondent: Tag = Field(
        "respondent", description="The new column that numbers the rows, or a column of ids in the data."
    )


class JobRequest(DataRequest, ModelRequest):
    """A model and the data to fit it to: either `data` or `dataset`."""

    stack: StackRequest | None = Field(None, description="Item columns to stack into the response.")
    predict: Data = Field(None, description="Rows to predict; the job stores the answers.", repr=False)
    name: Tag | None = Field(None, description="The caller's name for the job.")
    tags: list[Tag] = Field(default_factory=list, max_length=50, description="Lists filter on these.")
