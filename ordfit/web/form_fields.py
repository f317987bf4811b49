"""The form's choices, taken from the API's own definitions so that the two cannot drift apart."""

from dataclasses import dataclass
from typing import get_args

from ordfit.data.readers.options import ReadOptions
from ordfit.families import FAMILIES
from ordfit.families.structure import LinkName, ThresholdStructure
from ordfit.model.methods import METHODS
from ordfit.model.request import ModelRequest


@dataclass(frozen=True)
class Field:
    name: str
    title: str
    kind: str = "string"  # its type in JSON Schema
    choices: dict[str, str] | None = None  # each value's words
    default: str = ""
    hint: str = ""


def model_fields() -> dict[str, Field]:
    """The fields of a job that take one of a few values."""
    choices: dict[str, dict[str, str]] = {
        "method": {name: method.title.capitalize() for name, method in METHODS.items()},
        "family": {name: family.wording.title for name, family in FAMILIES.items()},
        "link": {name: name for name in get_args(LinkName)},
        "thresholds": {name: name for name in get_args(ThresholdStructure)},
    }
    algorithms = {"nuts": "NUTS", "auto": "the fastest that is exact"}
    return {
        name: Field(name, name.capitalize(), choices=own, default=ModelRequest.model_fields[name].default)
        for name, own in choices.items()
    } | {"algorithm": Field("sampler-algorithm", "Sampler", choices=algorithms, default="nuts")}


def reading_fields() -> list[Field]:
    """The options of an upload."""
    fields = []
    for name, schema in ReadOptions.model_json_schema()["properties"].items():
        given = schema.get("anyOf", [schema])[0]  # the other alternative is null
        values = ["true", "false"] if given["type"] == "boolean" else given.get("enum")
        choices = {"": "as detected"} | {value: value for value in values} if values else None
        hint = schema["description"] + (" Put commas between them." if given["type"] == "array" else "")
        fields.append(Field(name, name.replace("_", " ").capitalize(), given["type"], choices, hint=hint))
    return fields
