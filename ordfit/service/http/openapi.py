"""The OpenAPI document: each route's own description, plus the errors and security that all share."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from ordfit.service.http.problems import MEDIA_TYPE, ProblemDetails

_REFERENCE = "#/components/schemas/{model}"
FILE_SCHEMA = {"type": "string", "format": "binary"}

_ERRORS = {
    400: "The body did not arrive whole.",
    401: "The key is missing, unknown or revoked.",
    403: "The request names a foreign host, or comes from another origin, or by proxy to a keyless service.",
    404: "The caller has nothing with this id.",
    409: "The job has no results, because it has not succeeded.",
    413: "The body is larger than the limit.",
    415: "The body's type or encoding is not one that this path reads.",
    422: "The request cannot be served as it stands. `errors` lists each fault.",
    429: "The caller has too much waiting. Try again after `Retry-After` seconds.",
    503: "The service cannot answer now. Try again after `Retry-After` seconds.",
}

_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "A key from `ordfit keys create`."},
    "basic": {"type": "http", "scheme": "basic", "description": "Any user name, and the key as password."},
}


def request_body(model: type[BaseModel], *examples: Mapping[str, Any]) -> dict[str, Any]:
    """The `openapi_extra` of a route that parses its own JSON body, away from the event loop."""
    content = {
        "schema": _schema(model),
        "examples": {f"example_{number}": {"value": value} for number, value in enumerate(examples, 1)},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def complete(document: dict[str, Any]) -> None:
    """Add errors, security and file types to every operation, and move inline schemas to components."""
    components = document.setdefault("components", {})
    schemas = components.setdefault("schemas", {})
    for name in ("HTTPValidationError", "ValidationError"):  # FastAPI's own 422, which is never sent
        schemas.pop(name, None)
    components["securitySchemes"] = _SECURITY
    problem = _hoist(_schema(ProblemDetails), schemas)
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                content["schema"] = _hoist(content.get("schema", {}), schemas)
            for response in operation["responses"].values():
                for media_type, content in response.get("content", {}).items():
                    if not content.get("schema"):
                        content["schema"] = {"type": "object"} if media_type.endswith("json") else FILE_SCHEMA
            if operation.get("security"):
                operation["security"] = [{name: []} for name in _SECURITY]
            for status in _statuses(path, operation):
                operation["responses"][str(status)] = {
                    "description": _ERRORS[status],
                    "content": {MEDIA_TYPE: {"schema": problem}},
                }
            operation["responses"] = dict(sorted(operation["responses"].items()))
    components["schemas"] = dict(sorted((schemas | dict(_name_alternatives(document))).items()))


def _statuses(path: str, operation: Mapping[str, Any]) -> Iterator[int]:
    yield from (403, 503)
    if operation.get("security"):
        yield from (401, 429)
    if "requestBody" in operation:
        yield from (400, 413, 415, 422)
    if "parameters" in operation:
        yield 422
    if "{" in path or "requestBody" in operation:  # a body may name a data set or a job
        yield 404
    if path in ("/v1/comparisons", "/v1/power") or (
        "{job_id}/" in path and not path.endswith(("/cancel", "/events"))
    ):
        yield 409


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(ref_template=_REFERENCE)
    definitions = schema.pop("$defs", {})
    return {"$ref": _REFERENCE.format(model=model.__name__), "$defs": {**definitions, model.__name__: schema}}


def _hoist(schema: dict[str, Any], components: dict[str, Any]) -> dict[str, Any]:
    for name, definition in schema.pop("$defs", {}).items():
        known = components.setdefault(name, definition)
        if known.get("properties", {}).keys() != definition.get("properties", {}).keys():
            raise ValueError(f"Two different schemas are named {name}.")
    return schema


def _name_alternatives(node: Any) -> Iterator[tuple[str, Any]]:
    """Replace each titled member of a union by a reference. Generators refuse a title that comes twice."""
    if isinstance(node, dict):
        for index, member in enumerate(node.get("anyOf", ())):
            if "title" in member:
                node["anyOf"][index] = {"$ref": _REFERENCE.format(model=member["title"])}
                yield member["title"], member
    for value in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _name_alternatives(value)
