"""The base of everything that the service sends as JSON."""

import math
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


def finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


Number = Annotated[float | None, AfterValidator(finite)]
"""A number that may not exist. NaN and the infinities become null."""


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )
