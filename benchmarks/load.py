"""A load generator that is light enough to share the cores with the service."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing

import httpx

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def requests_a_second(url: httpx.URL, seconds: float, connections: int = 16) -> float:
    """Each connection asks again as soon as it has its answer."""

    async def ask(deadline: float) -> int:
        count = 0
        async with _connection(url) as get:
            while time.perf_counter() < deadline:
                await get()
                count += 1
        return count

    async def measure() -> float:
        started = time.perf_counter()
        counts = await asyncio.gather(*(ask(started + seconds) for _ in range(connections)))
        return sum(counts) / (time.perf_counter() - started)

    return asyncio.run(measure())


def latencies(url: httpx.URL, done: Callable[[], bool], rate: float, connections: int = 16) -> list[float]:
    """Seconds from when each request was due, so that a stall counts against all that it holds up."""
    seconds: list[float] = []

    async def ask(due: float) -> None:
        async with _connection(url) as get:
            while not done():
                await asyncio.sleep(due - time.perf_counter())
                await get()
                seconds.append(time.perf_counter() - due)
                due += connections / rate

    async def measure() -> None:
        started = time.perf_counter()
        await asyncio.gather(*(ask(started + turn / rate) for turn in range(1, connections + 1)))

    asyncio.run(measure())
    return seconds


@asynccontextmanager
async def _connection(url: httpx.URL) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    reader, writer = await asyncio.open_connection(url.host, url.port)
    request = b"GET %b HTTP/1.1\r\nHost: %b\r\n\r\n" % (url.raw_path, url.netloc)

    async def get() -> None:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(_LENGTH.findall(head)[0]))

    with closing(writer):
        yield get
