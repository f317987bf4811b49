"""A receiver of webhooks on loopback, and the check that it was told of every ending."""

import json
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from ordfit.store.postgres.database import Database
from tests.support.service import ordfit
from tests.support.store import sql

AUDIT_KINDS = ("lost webhooks", "wrong webhooks")
_PATIENCE_SECONDS = 300  # only to end a hang: a dead sender's claim lapses in 30 s


@dataclass(frozen=True)
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def payload(self):
        return json.loads(self.body)

    def is_signed_by(self, secret):
        """In the judgement of the specification's reference library."""
        try:
            Webhook(secret).verify(self.body, self.headers)
        except WebhookVerificationError:
            return False
        return True


class Receiver(ThreadingHTTPServer):
    """`answer(request)` gives a status, or a status and headers, or None to hang up. It may block."""

    request_queue_size = 256

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.requests, self.accepted = [], []

    def events(self):
        """The type and the subject's id of each accepted message."""
        return {(request.payload["type"], request.payload["data"]["id"]) for request in self.accepted[:]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, self.rfile.read(length))
        if len(request.body) < length:  # its sender died
            return
        self.server.requests.append(request)
        if (answer := self.server.answer(request)) is None:
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if 200 <= status < 300:
            self.server.accepted.append(request)
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    do_GET = do_POST  # as a followed redirect would arrive

    def log_message(self, *_):
        pass


@contextmanager
def receiving(answer=lambda request: 204, tls=None):
    with Receiver(answer) as receiver:
        if tls:
            receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
            receiver.url = receiver.url.replace("http:", "https:")
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


class WebhookAuditor:
    """Holds what an unreliable receiver accepted against the endings that the database has."""

    def __init__(self, database_url, owner):
        self._database_url, self._owner = database_url, owner
        self._seen, self._forged = set(), []
        self.receiver = self.secret = None

    def answer(self, request):
        """Every fifth new message is refused or cut off once. All are slow, so that faults catch some."""
        if not request.is_signed_by(self.secret):
            self._forged.append(f"{request.id}: bad signature")
        is_new = request.id not in self._seen
        self._seen.add(request.id)
        turn = len(self._seen) % 10
        time.sleep(0.2)
        return {0: 503, 5: None}.get(turn, 204) if is_new else 204

    def findings(self, deleted=()):
        """By kind, what went wrong. `deleted` has the ids of jobs that were accepted and later deleted.

        Call it while Postgres and an API are up. It waits for the outbox to empty.
        """
        with closing(Database(self._database_url)) as database:
            ended = dict(sql(database, _ENDED, owner=self._owner))
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while sql(database, "SELECT FROM outbox LIMIT 1") and time.monotonic() < deadline:
                time.sleep(0.2)
        told = defaultdict(set)
        for request in self.receiver.accepted[:]:
            told[request.payload["data"]["id"]].add((request.id, request.body))
        wrong = [f"{id}: {messages}" for id, messages in told.items() if len(messages) > 1]
        wrong += [f"{id}: {type}" for type, id in self.receiver.events() if ended.get(id, type) != type]
        lost = [id for id in (*ended, *map(str, deleted)) if id not in told]
        found = dict(zip(AUDIT_KINDS, (lost, self._forged + wrong), strict=True))
        return {kind: faults for kind, faults in found.items() if faults}

    def summary(self):
        accepted = self.receiver.accepted
        return (
            f"{len({request.id for request in accepted})} webhooks, "
            f"accepted {len(accepted)} times in {len(self.receiver.requests)} attempts"
        )


_ENDED = """
    SELECT id::text, 'job.' || status FROM jobs WHERE owner = :owner AND finished_at IS NOT NULL
    UNION ALL
    SELECT id::text, 'batch.finished' FROM batches
    WHERE owner = :owner AND NOT EXISTS (SELECT FROM jobs WHERE batch = batches.id AND finished_at IS NULL)
"""


@contextmanager
def audited_webhooks(database_url, owner="local"):
    """Register an endpoint as an operator does. Enter this before the owner's first job is submitted."""
    auditor = WebhookAuditor(database_url, owner)
    with receiving(auditor.answer) as auditor.receiver:
        added = ordfit("webhooks", "add", owner, auditor.receiver.url, database_url=database_url)
        added.check_returncode()
        auditor.secret = added.stdout.strip()
        yield auditor
