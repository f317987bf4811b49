import asyncio
import re
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from pydantic import ValidationError
from starlette.requests import Request

from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.simulation import SimulationRequest
from ordfit.limits import MB, Limits
from ordfit.model.request import JobRequest
from ordfit.service.execution import fit_cache
from ordfit.service.http.authentication import Authenticator
from ordfit.service.http.bodies import BodySpool
from ordfit.service.http.problems import Problem
from ordfit.service.intake.batch_submission import BatchRequest
from ordfit.service.routes import events
from ordfit.settings import Settings
from ordfit.store.records import BatchRow


def test_requests_share_the_look_up_of_their_own_key_and_no_refusal_is_kept(monkeypatch):
    monkeypatch.setattr("ordfit.service.http.authentication._CACHE_SECONDS", float("inf"))
    owners, asked = {"a": "ann", "b": "bob"}, []

    async def read(_query, key):
        asked.append(key)
        await asyncio.sleep(0)
        return owners.get(key)

    async def requests():
        access = Authenticator(SimpleNamespace(read=read), keyless=False)
        leaves, *others = (asyncio.create_task(access.owner(f"Bearer {key}", "")) for key in "aababc")
        await asyncio.sleep(0)
        leaves.cancel()
        *found, refused = await asyncio.gather(*others, return_exceptions=True)
        assert found == ["ann", "bob", "ann", "bob"] and isinstance(refused, Problem)
        owners["c"] = "cy"
        assert await access.owner("Bearer c", "") == "cy"

    asyncio.run(requests())
    assert asked == ["a", "b", "c", "c"]


def test_the_cache_of_fits_keeps_the_latest_within_its_bytes(monkeypatch):
    monkeypatch.setattr(fit_cache.JobFit, "nbytes", 40)
    cache = fit_cache.FitCache(Settings(fit_cache_bytes=100))
    first, second, third = (SimpleNamespace(id=uuid4(), kind="fit", status="succeeded") for _ in range(3))
    held = [cache.of(job) for job in (first, second, first, third)]
    cache.trim()
    assert cache.of(first) is held[0] and cache.of(third) is held[3]
    assert cache.of(second) is not held[1]


def test_an_owners_bodies_on_disk_are_limited_until_their_requests_end(tmp_path):
    spool = BodySpool(Settings(scratch_dir=tmp_path, limits=Limits(body_bytes=MB)))

    async def receive():
        return {"type": "http.request", "body": bytes(MB)}

    def body_of(owner):
        return spool.raw(Request({"type": "http", "headers": []}, receive), owner)

    async def fill():
        async with AsyncExitStack() as requests:
            for owner in ["ann"] * 8 + ["bob"]:
                body = await requests.enter_async_context(body_of(owner))
                assert body.size == len(body.read()) == MB
            with pytest.raises(Problem) as raised:
                await requests.enter_async_context(body_of("ann"))
            assert (raised.value.status, raised.value.code) == (429, "too_many_bodies")

    for _ in range(2):
        asyncio.run(fill())


def test_a_stream_that_has_nothing_new_sends_a_comment():
    waiting = BatchRow(uuid4(), None, None, None, None, {"queued": 1, "running": 0})

    async def states():
        for state in (waiting, waiting, replace(waiting, counts={"queued": 0, "running": 0})):
            yield state

    async def sent():
        return [chunk async for chunk in events._events(states(), lambda _: b"{}")]

    assert [chunk.split(b"\n")[0] for chunk in asyncio.run(sent())] == [
        b"event: progress",
        b": ping",
        b"event: end",
    ]


@pytest.mark.parametrize(("name", "default"), list(Limits()))
def test_the_manual_states_every_limit(name, default):
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    number, unit = re.search(rf"^\| `{name}` \| ([0-9,]+)( MB)? \|", manual, re.MULTILINE).groups()
    assert int(number.replace(",", "")) * (MB if unit else 1) == default


JOB = {"formula": "y ~ 1", "data": []}
WRONG = {f"key{number}": [None] for number in range(5000)}


@pytest.mark.parametrize(
    ("shape", "body", "first"),
    [
        (JobRequest, WRONG | JOB, ("key0",)),
        (JobRequest, JOB | {"sampler": WRONG}, ("sampler", "key0")),
        (JobRequest, JOB | {"levels": WRONG}, ("levels", "key0", 0)),
        (JobRequest, JOB | {"priors": WRONG}, ("priors", "key0")),
        (SimulationRequest, JOB | {"parameters": WRONG}, ("parameters", "key0")),
        (EffectsRequest, {"at": WRONG, "contrast": WRONG, "along": {"x": [None] * 5000}}, ("along", "x", 0)),
        (BatchRequest, {"jobs": [JOB] * 120 + [{}] * 5000}, ("jobs", 120, "formula")),
    ],
)
def test_only_the_first_of_a_bodys_faults_are_gathered(shape, body, first):
    with pytest.raises(ValidationError) as raised:
        shape.model_validate(body)
    assert raised.value.errors()[0]["loc"] == first and raised.value.error_count() < 100
