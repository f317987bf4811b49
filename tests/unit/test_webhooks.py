"""Signatures, payloads, URLs and waits, without a database or a network."""

import time
from base64 import b64decode
from datetime import UTC, datetime
from email.utils import formatdate
from uuid import UUID

import pytest

from ordfit.store.webhooks.outbox import Delivery, Message
from ordfit.webhooks import messages, urls
from ordfit.webhooks.attempt import Policy, retry_after
from ordfit.webhooks.signatures import serialise_secret, signed_headers

JOB, BATCH = UUID(int=1), UUID(int=2)
NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, tzinfo=UTC)


def message(job, status):
    return Message("ann", UUID(int=3), job, BATCH, status, NOON, NOON, 1, None)


def test_the_signature_is_that_of_the_published_test_vector():
    """From the tests of the Standard Webhooks project's libraries."""
    secret = b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    assert serialise_secret(secret) == "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    assert signed_headers("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}', [secret]) == {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }


def test_a_body_has_ids_and_a_status_only():
    assert messages.body(message(JOB, "failed")).decode() == (
        '{"type":"job.failed","timestamp":"2026-03-01T12:00:00.250000Z",'
        f'"data":{{"id":"{JOB}","status":"failed","batch":"{BATCH}"}}}}'
    )
    assert messages.body(message(None, "finished")).decode() == (
        '{"type":"batch.finished","timestamp":"2026-03-01T12:00:00.250000Z",'
        f'"data":{{"id":"{BATCH}","status":"finished"}}}}'
    )


def test_a_delivery_prints_neither_its_secret_nor_its_url():
    assert "hush" not in repr(Delivery(message(JOB, "failed"), "http://localhost/hush", (b"hush",)))


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("HTTPS://Hooks.Example/a b?t=1#part", "https://hooks.example/a%20b?t=1"),
        ("http://[::1]:8080/x", "http://[::1]:8080/x"),
        ("http://my_service:65535", "http://my_service:65535"),
        ("https://bücher.example/", "https://xn--bcher-kva.example/"),
    ],
)
def test_a_url_is_stored_in_its_normal_form(given, stored):
    assert urls.checked(given) == stored


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost/hush",
        "ftp://localhost/hush",
        "http:///hush",
        "http://local host/hush",
        "http://a..example/hush",
        "http://xn--/hush",
        "http://localhost:0/hush",
        "http://localhost:65536/hush",
        "http://localhost:hush",
        "http://localhost/hush\r\nX: y",
        "http://localhost/hush\udcff",
        "http://user:hush@localhost/",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(urls.BadUrl) as refusal:
        urls.checked(url)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("attempt", "most"), [(1, 5), (2, 10), (3, 20), (10, 2560), (11, 3600), (9999, 3600)]
)
def test_the_wait_doubles_up_to_an_hour_with_jitter(attempt, most):
    waits = {Policy().retry_seconds(attempt) for _ in range(20)}
    assert len(waits) > 1 and 0.8 * most <= min(waits) and max(waits) <= most


def test_a_receiver_may_ask_for_a_longer_wait_up_to_an_hour():
    def wait(header):
        return Policy().retry_seconds(1, retry_after(header))

    assert wait("120") == 120
    assert wait("9" * 400) == wait(formatdate(time.time() + 86_400, usegmt=True)) == 3600
    for useless in ("", "0", "-1", "nan", "soon", "²", formatdate(0, usegmt=True)):
        assert 4 <= wait(useless) <= 5
