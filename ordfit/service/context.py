"""What a route can do for its caller: query the store as that owner, and run blocking work."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, TypeVarTuple
from uuid import UUID

from pydantic import BaseModel
from sqlalchemy import Connection
from starlette.responses import Response

from ordfit import logs
from ordfit.limits import Limits
from ordfit.service.execution.database import blocking_database
from ordfit.service.http.bodies import Body
from ordfit.service.http.problems import not_found, or_not_found, problem_of
from ordfit.service.http.queries import PageQuery
from ordfit.service.http.responses import json_response
from ordfit.service.intake.data_loader import DataLoader, NeedsHelper
from ordfit.service.state import ServiceState

Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")
ById = Callable[[Connection, str, UUID], Value | None]  # a query of the store, by owner and id


def parse_id(text: str, kind: str) -> UUID:
    """A malformed id gets the same 404 as an unknown one."""
    try:
        return UUID(text)
    except ValueError:
        raise not_found(kind) from None


@dataclass(frozen=True)
class RequestContext:
    service: ServiceState
    owner: str
    request_id: str

    @property
    def limits(self) -> Limits:
        return self.service.settings.limits

    async def read(self, query: ById[Value], id: str, kind: str) -> Value:
        """Run a query on the owner's job, batch or data set. Finding nothing is a 404 that names `kind`."""
        return or_not_found(await self.service.database.read(query, self.owner, parse_id(id, kind)), kind)

    async def page(self, query: Callable[..., Value], options: PageQuery) -> Value:
        return await self.service.database.read(query, self.owner, **options.model_dump(exclude_none=True))

    async def write(self, query: ById[Value], id: str, kind: str) -> Value:
        return or_not_found(await self.service.database.write(query, self.owner, parse_id(id, kind)), kind)

    async def write_in_thread(self, query: ById[Value], id: str, kind: str) -> Value:
        """For a write to thousands of rows, which would hold up the event loop."""
        call = partial(blocking_database(self.service.settings).write, query, self.owner, parse_id(id, kind))
        return or_not_found(await self.service.executors.submissions.run(self.owner, call), kind)

    async def in_thread(self, function: Callable[[*Arguments], Value], *arguments: *Arguments) -> Value:
        """For calls that are short, or that spend their time in NumPy or the database."""
        return await self.service.executors.threads.run(self.owner, partial(function, *arguments))

    async def in_helper(self, function: Callable[[*Arguments], Value], *arguments: *Arguments) -> Value:
        """For calls that hold the GIL, take much memory or may crash. Arguments and result are pickled."""
        executors = self.service.executors
        call = partial(_logged, self.request_id, partial(function, *arguments))
        return await executors.processes.run(self.owner, partial(executors.helpers.call, call))

    async def run(
        self, function: Callable[[*Arguments], Value], *arguments: *Arguments, heavy: bool
    ) -> Value:
        return await (self.in_helper if heavy else self.in_thread)(function, *arguments)

    async def respond(
        self, function: Callable[[*Arguments], BaseModel | bytes], *arguments: *Arguments, heavy: bool
    ) -> Response:
        """`run`, and send the result as JSON. It is serialised where it was computed."""
        return json_response(await self.run(_as_json, partial(function, *arguments), heavy=heavy))

    def loader(self, body: Body, key: str | None = None, in_thread: bool = False) -> DataLoader:
        return DataLoader(self.service.settings, self.owner, body, key, in_thread)

    async def with_data(
        self, function: Callable[[DataLoader], Value], body: Body, key: str | None = None
    ) -> Value:
        """Call `function` in a thread if the request's data is small, and otherwise in a helper process."""
        if not body.large:
            with suppress(NeedsHelper):
                call = partial(function, self.loader(body, key, in_thread=True))
                return await self.service.executors.submissions.run(self.owner, call)
        return await self.in_helper(function, self.loader(body, key))


def _as_json(call: Callable[[], BaseModel | bytes]) -> str | bytes:
    result = call()
    return result if isinstance(result, bytes) else result.model_dump_json()


def _logged(request_id: str, call: Callable[[], Value]) -> Value:
    """Runs in a helper process, so that an unexpected error is logged with its traceback."""
    with logs.context(request=request_id):
        try:
            return call()
        except Exception as error:
            raise problem_of(error) from None
