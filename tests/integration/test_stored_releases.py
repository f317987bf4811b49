"""What a release stored opens, whole, in every later one.

Each release that changes a stored format adds its database here, and none is ever made again:
`python -m tests.integration.test_stored_releases`.
"""

import json
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.data import TESTS, columns, path
from tests.support.jobs import WAIT, fit
from tests.support.service import client, ordfit, serve

STORED = TESTS / "reference" / "stored"


def assert_holds(found, recorded):
    """A later version may add fields and reword sentences, but keeps every number and label."""
    if isinstance(recorded, dict):
        for key in recorded.keys() - {"note", "links"}:
            assert_holds(found[key], recorded[key])
    elif isinstance(recorded, list):
        for pair in zip(found, recorded, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(recorded, rel=1e-6, abs=1e-6) if type(recorded) is float else recorded)


@pytest.mark.parametrize("backup", sorted(STORED.glob("*.dump")), ids=lambda backup: backup.stem)
def test_a_released_database_gives_the_answers_that_it_gave_then(backup, tmp_path):
    ordfit("restore", backup, "--data-dir", tmp_path / "data").check_returncode()
    with serve(tmp_path) as served, client(served.url) as http:
        for method, url, body, answer in json.loads(backup.with_suffix(".json").read_text()):
            assert_holds(http.request(method, url, json=body, headers=WAIT).raise_for_status().json(), answer)


def fill(http):
    """One of everything that is stored. Returns the requests that read it."""
    rows = [{"temperature": "high", "contact": "no", "judge": 7}, {"temperature": "low", "contact": "yes"}]
    formula = "rating ~ temperature + cs(contact) + (1 + contact | judge)"
    short = {"chains": 2, "draws": 30, "seed": 1}
    wine = {"formula": formula, "family": "sratio", "disc": "temperature", "sampler": short, "predict": rows}
    sampled = f"/v1/jobs/{fit(http, wine | {'data': columns('wine')})['id']}"

    upload = http.post(
        "/v1/datasets", content=path("miners").read_bytes(), headers={"Content-Type": "text/csv"}
    )
    miners = {
        "dataset": upload.json()["id"],
        "weights": "n",
        "levels": {"severity": ["normal", "mild", "severe"]},
    }
    miners |= {"formula": "severity ~ poly(log(exposure), 2)", "method": "ml"}
    maximised = f"/v1/jobs/{fit(http, miners)['id']}"

    split = {
        "job": {"formula": "rating ~ contact", "method": "ml", "data": columns("wine")},
        "split_by": "temperature",
    }
    batch = http.post("/v1/batches", json=split, headers=WAIT).json()
    reads = [sampled + part for part in ("", "/draws", "/groups", "/loo", "/predictions")]
    reads += [maximised, f"/v1/datasets/{miners['dataset']}", f"/v1/batches/{batch['id']}/results"]
    contrast = {"contrast": {"contact": ["no", "yes"]}, "average": True}
    return [
        *(("GET", url, None) for url in reads),
        ("POST", f"{sampled}/predictions", {"data": rows}),
        ("POST", f"{sampled}/effects", contrast),
        ("POST", f"{maximised}/predictions", {"data": [{"exposure": 42}]}),
        ("POST", "/v1/validations", miners),
    ]


def record():
    backup = STORED / f"{version('ordfit')}.dump"
    with TemporaryDirectory() as directory, serve(Path(directory)) as served, client(served.url) as http:
        calls = [
            (*call, http.request(*call[:2], json=call[2]).raise_for_status().json()) for call in fill(http)
        ]
        ordfit("backup", backup, "--data-dir", served.data_dir).check_returncode()
    backup.with_suffix(".json").write_text(json.dumps(calls))


if __name__ == "__main__":
    record()
