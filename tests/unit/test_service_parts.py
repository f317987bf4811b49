import asyncio
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest

from ordfit.model.limits import MB, Limits
from ordfit.service import events, fits
from ordfit.settings import Settings
from ordfit.store.records import Batch


def test_the_cache_of_fits_keeps_the_latest_within_its_bytes(monkeypatch):
    monkeypatch.setattr(fits.JobFit, "nbytes", 40)
    cache = fits.Fits(Settings(fit_cache_bytes=100))
    first, second, third = (SimpleNamespace(id=uuid4(), status="succeeded") for _ in range(3))
    held = [cache.of(job) for job in (first, second, first, third)]
    cache.trim()
    assert cache.of(first) is held[0] and cache.of(third) is held[3]
    assert cache.of(second) is not held[1]


def test_a_stream_that_has_nothing_new_sends_a_comment():
    waiting = Batch(uuid4(), None, None, None, None, {"queued": 1, "running": 0})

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
