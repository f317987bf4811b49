"""The OpenAPI document, held against the running service."""

import json
import os
import random
import re

import hypothesis
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from ordfit.service.app import create_app
from ordfit.service.routes.examples import TRIAL, TRIAL_BY_LINK
from ordfit.settings import Settings
from tests.support.api import json_examples
from tests.support.jobs import WAIT, fit

DOCUMENT = create_app(Settings()).openapi()
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
EFFORT = int(os.environ.get("ORDFIT_TEST_EFFORT", 1))  # multiplies the generated requests
AWKWARD = [
    None,
    True,
    "",
    " ",
    "x" * 300,
    "=1",
    "`",
    0,
    -1,
    0.5,
    1e308,
    5e-324,
    2**63,
    10**400,
    [],
    {},
    [[]],
    [{}],
]


@pytest.fixture(scope="module")
def ids(http):
    """Things that exist, without which every generated request would stop at a 404."""
    job = TRIAL | {"predict": [{"treatment": "drug"}], "sampler": {"draws": 100, "seed": 1}}
    return {
        "job_id": fit(http, job)["id"],
        "batch_id": http.post("/v1/batches", json=TRIAL_BY_LINK, headers=WAIT).json()["id"],
        "dataset_id": http.post("/v1/datasets", json=TRIAL["data"]).json()["id"],
    }


@pytest.fixture(scope="module")
def schema(http):
    return schemathesis.openapi.from_dict(http.get("/openapi.json").json())


def test_operations_have_plain_ids_and_typed_answers():
    assert len(OPERATIONS) == sum(map(len, DOCUMENT["paths"].values()))
    for name, (_, _, operation) in OPERATIONS.items():
        assert re.fullmatch(r"[a-z]+(_[a-z]+){0,3}", name)
        for status, response in operation["responses"].items():
            content = response.get("content", {})
            assert status == "204" or (content and all(each.get("schema") for each in content.values())), name
            assert status < "400" or list(content) == ["application/problem+json"], name


def test_every_reference_resolves():
    referenced = set(re.findall(r"#/components/schemas/([\w-]+)", str(DOCUMENT)))
    assert referenced == set(DOCUMENT["components"]["schemas"])
    assert all(re.fullmatch(r"[A-Za-z]+", name) for name in referenced)


def test_the_reference_page_needs_no_network(http):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', http.get("/docs").text)
    assert addresses and all(address.startswith("/docs/") for address in addresses)
    assert all(http.get(address).status_code == 200 for address in addresses)


@pytest.mark.parametrize("name", [name for name, each in OPERATIONS.items() if "requestBody" in each[2]])
def test_every_example_runs(http, ids, schema, name):
    method, path, operation = OPERATIONS[name]
    requests = [
        {"content": content["example"], "headers": {"Content-Type": media_type}}
        for media_type, content in operation["requestBody"]["content"].items()
        if "example" in content
    ]
    for body in json_examples(operation):
        if path == "/v1/comparisons":  # the one body that cannot be written without ids
            body = body | {"jobs": [ids["job_id"], fit(http, TRIAL | {"link": "probit"})["id"]]}
        requests.append({"json": body, "headers": WAIT})
    assert requests
    for request in requests:
        response = http.request(method, path.format(**ids), **request)
        assert response.status_code in (200, 201), response.text
        if "/plots/" in path:
            assert response.text.startswith("<svg")
        else:
            assert response.json().get("status", "succeeded") == "succeeded"
            assert response.json().get("counts", {}).get("failed", 0) == 0
        schema[path][method].validate_response(response)


@pytest.mark.parametrize("name", OPERATIONS)
def test_generated_requests_get_no_500_and_no_answer_outside_the_schema(http, ids, schema, name):
    method, path, _ = OPERATIONS[name]
    operation = schema[path][method]
    known = {} if method == "DELETE" else {key: id for key, id in ids.items() if f"{{{key}}}" in path}
    modes = schemathesis.GenerationMode

    @hypothesis.settings(max_examples=12 * EFFORT, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(operation.as_strategy(modes.POSITIVE) | operation.as_strategy(modes.NEGATIVE))
    def check(case):
        case.path_parameters |= known
        case.call_and_validate(base_url=str(http.base_url), checks=CHECKS)

    check()


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", [name for name, each in OPERATIONS.items() if json_examples(each[2])])
def test_an_example_with_one_awkward_value_gets_no_500(http, ids, name):
    """Generated bodies seldom get past the first check. These reach the later ones."""
    method, path, operation = OPERATIONS[name]
    choose = random.Random(name).choice
    for _ in range(30 * EFFORT):
        body = json.loads(json.dumps(choose(json_examples(operation))))
        container, key = choose(list(places(body)))
        container[key] = choose(AWKWARD)
        response = http.request(method, path.format(**ids), json=body)
        assert response.status_code in (200, 202, 404, 422), body
        if response.status_code == 202:
            http.delete(response.headers["location"])
