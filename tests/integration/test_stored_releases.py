"""What a release stored opens, whole, in every later one.

Each release that changes a stored format adds its database, by `python -m tests.stored_release`.
"""

import json

import pytest

from tests.stored_release import STORED, answer_of
from tests.support.jobs import finished
from tests.support.service import client, ordfit, serve
from tests.support.waiting import eventually
from tests.support.webhooks import receiving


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
    recorded = json.loads(backup.with_suffix(".json").read_text())
    if isinstance(recorded, list):  # 0.1.0 has no key, webhook or queued job
        recorded = {"key": None, "webhook": None, "queued": {}, "calls": recorded}
    data_dir, webhook = ("--data-dir", tmp_path / "data"), recorded["webhook"]
    headers = {"Authorization": f"Bearer {recorded['key']}"} if recorded["key"] else {}
    ordfit("restore", backup, *data_dir).check_returncode()
    with receiving() as receiver:
        if webhook:
            ordfit(
                "webhooks", "update", webhook["owner"], "--url", receiver.url, *data_dir
            ).check_returncode()
        with serve(tmp_path) as served, client(served.url, headers=headers) as http:
            for method, url, body, answer in recorded["calls"]:
                assert_holds(answer_of(http.request(method, url, json=body)), answer)
            for job, outcome in recorded["queued"].items():
                assert_holds(finished(http, job), outcome)
            if webhook:
                due = {*map(tuple, webhook["waiting"]), *(("job.succeeded", id) for id in recorded["queued"])}
                eventually(lambda: receiver.events() == due)
                assert all(request.is_signed_by(webhook["secret"]) for request in receiver.requests)
