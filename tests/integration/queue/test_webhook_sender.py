"""Senders against receivers on loopback that accept, refuse, redirect, hang and drip."""

import asyncio
import logging
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

import pytest

from ordfit.local.servers import ensure_programs
from ordfit.store.postgres.database import AsyncDatabase
from ordfit.store.queue import batches, jobs
from ordfit.store.webhooks import outbox, outbox_metrics, webhook_endpoints
from ordfit.webhooks.attempt import Policy
from ordfit.webhooks.sender import Sender
from ordfit.webhooks.signatures import serialise_secret
from tests.support.store import drop_connections, sql, submit, submit_batch
from tests.support.waiting import eventually
from tests.support.webhooks import receiving

SECRET, NEW_SECRET = b"s" * 32, b"n" * 32
# No attempt times out and no claim lapses, unless a test asks for that.
QUICK = Policy(timeout_seconds=600, first_retry_seconds=0.01, rest_seconds=0, poll_seconds=0.02)
NO_RETRY = replace(QUICK, first_retry_seconds=3600)


@pytest.fixture
def sender(url):
    @contextmanager
    def running(policy=QUICK):
        stop, loop = threading.Event(), Sender(AsyncDatabase(url, 1), policy)
        thread = threading.Thread(target=lambda: asyncio.run(loop.run(stop)))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    return running


def register(database, url, owner="ann"):
    database.write(webhook_endpoints.add, owner, url, SECRET)


def end_job(database, owner="ann"):
    return str(database.write(jobs.cancel, owner, submit(database, owner).id).id)


def end_batch(database, size, owner="ann"):
    database.write(batches.cancel, owner, submit_batch(database, size, owner).id)


def emptied(database, owner="ann"):
    return eventually(lambda: not database.read(outbox.waiting, owner, 1))


def first_error(database):
    return eventually(lambda: database.read(outbox.waiting, "ann", 1)[0].last_error)


def test_a_message_is_sent_unchanged_until_it_is_accepted(database, sender, caplog):
    caplog.set_level(logging.DEBUG, "ordfit")
    with receiving() as elsewhere:
        moved = {"Location": elsewhere.url, "Set-Cookie": "a=b"}
        answers = iter([500, None, (302, moved), (307, moved), 404, 202])
        with receiving(lambda request: next(answers)) as receiver, sender():
            register(database, f"{receiver.url}?token=hush")
            job = end_job(database)
            emptied(database)
    assert not elsewhere.requests
    assert len(receiver.requests) == 6 and len({(r.id, r.body) for r in receiver.requests}) == 1
    for request in receiver.requests:
        assert request.is_signed_by(serialise_secret(SECRET))
        assert not request.is_signed_by(serialise_secret(NEW_SECRET))
        assert request.path == "/hook?token=hush" and "cookie" not in request.headers
        assert request.headers["content-type"] == "application/json"
    assert request.payload["data"] == {"id": job, "status": "cancelled", "batch": None}
    [metrics] = database.read(outbox_metrics.read)
    assert (metrics.delivered, metrics.failed) == (1, 5)
    causes = [record.cause for record in caplog.records if hasattr(record, "cause")]
    assert causes == ["HTTP 500", "RemoteProtocolError", "HTTP 302", "HTTP 307", "HTTP 404"]
    logged = str([vars(record) for record in caplog.records])
    assert not any(secret in logged for secret in ("hush", SECRET.decode(), serialise_secret(SECRET)[6:]))


def test_both_secrets_verify_during_a_rotation(database, sender):
    with receiving() as receiver, sender():
        register(database, receiver.url)
        database.write(webhook_endpoints.rotate, "ann", NEW_SECRET, timedelta(hours=1))
        end_job(database)
        [request] = eventually(lambda: receiver.accepted)
    assert all(request.is_signed_by(serialise_secret(secret)) for secret in (SECRET, NEW_SECRET))


def test_a_receiver_that_hangs_takes_only_its_own_slots(database, sender):
    release = threading.Event()
    with receiving(lambda request: release.wait(120) and 204) as hung, receiving() as prompt, sender():
        register(database, hung.url)
        register(database, prompt.url, "bob")
        end_batch(database, 20)
        eventually(lambda: len(hung.requests) >= QUICK.slots)
        end_batch(database, 20, "bob")
        emptied(database, "bob")
        assert (len(prompt.accepted), len(hung.requests), len(hung.accepted)) == (21, QUICK.slots, 0)
        release.set()
        emptied(database)
    assert len(hung.accepted) == 21


def test_an_answer_that_drips_for_ever_times_out(database, sender):
    def drip():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not done.wait(0.02):
                connection.sendall(b".")

    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener, sender(replace(NO_RETRY, timeout_seconds=0.3)):
        threading.Thread(target=drip, daemon=True).start()
        register(database, f"http://127.0.0.1:{listener.getsockname()[1]}/")
        end_job(database)
        assert first_error(database) == "no answer in 0.3 s"
    done.set()


def test_the_messages_of_a_dead_endpoint_follow_it_to_a_new_url(database, sender):
    with socket.socket() as deaf, receiving() as receiver, sender(NO_RETRY):
        deaf.bind(("127.0.0.1", 0))  # and never listens
        register(database, f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        job = end_job(database)
        assert first_error(database) == "ConnectionRefusedError"
        database.write(webhook_endpoints.update, "ann", receiver.url, None)
        emptied(database)
    assert receiver.events() == {("job.cancelled", job)}


def test_a_receivers_retry_after_sets_the_next_attempt(database, sender):
    with receiving(lambda request: (429, {"Retry-After": "3000"})) as receiver, sender():
        register(database, receiver.url)
        end_job(database)
        assert first_error(database) == "HTTP 429"
    [message] = database.read(outbox.waiting, "ann", 9)
    assert message.attempt == 1 and message.due_at - message.created_at >= timedelta(seconds=3000)


def test_gone_disables_an_endpoint_and_keeps_its_messages(database, sender):
    answers = iter([410])
    with receiving(lambda request: next(answers, 204)) as receiver:
        register(database, receiver.url)
        with sender():
            first = end_job(database)
            assert first_error(database) == "HTTP 410"
        second = end_job(database)
        assert database.read(outbox_metrics.read)[0].disabled
        assert database.write(outbox.claim, 8, {}, 60) == []
        database.write(webhook_endpoints.retry, "ann")
        with sender():
            emptied(database)
    assert {id for _, id in receiver.events()} == {first, second}


def test_https_needs_a_certificate_that_is_trusted(database, sender, cache, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=receiver -addext subjectAltName=IP:127.0.0.1"
    openssl = ensure_programs(cache) / "openssl"
    subprocess.run([openssl, "req", *options.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with receiving(tls=tls) as receiver:
        register(database, receiver.url)
        end_job(database)
        with sender(NO_RETRY):
            assert first_error(database) == "SSLCertVerificationError"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        database.write(webhook_endpoints.retry, "ann")
        with sender():
            emptied(database)
    assert len(receiver.requests) == 1


def test_several_senders_deliver_each_message_once(database, sender):
    with receiving() as receiver, sender(), sender(), sender():
        register(database, receiver.url)
        end_batch(database, 99)
        emptied(database)
    assert len(receiver.requests) == len(receiver.events()) == 100
    assert database.read(outbox_metrics.read)[0].delivered == 100


def test_a_message_survives_its_sender_and_the_connections_to_postgres(database, sender):
    def cut_off_postgres(request):
        drop_connections(database)
        return 204

    with receiving(cut_off_postgres) as receiver:
        register(database, receiver.url)
        job = end_job(database)
        assert database.write(outbox.claim, 8, {}, 0.2)  # by a sender that then dies
        with sender():
            eventually(lambda: receiver.accepted)
            emptied(database)
    assert receiver.events() == {("job.cancelled", job)}


def test_a_sender_bounds_the_outbox_by_number_and_by_age(database, sender):
    with receiving(lambda request: 500) as receiver:
        register(database, receiver.url)
        end_batch(database, 9)
        sql(database, "UPDATE outbox SET created_at = now() - interval '8 days' WHERE job IS NULL")
        with sender(replace(NO_RETRY, capacity=4)):
            eventually(lambda: database.read(outbox_metrics.read)[0].failed == 4)
    [metrics] = database.read(outbox_metrics.read)
    assert (metrics.overflow, metrics.expired, metrics.waiting) == (6, 1, 3)
