import json
import logging

import pytest
from pydantic import ValidationError

from ordfit import logs
from ordfit.settings import BadSetting, Settings


@pytest.fixture(params=[True, False], ids=["json", "text"])
def log(request, caplog):
    caplog.handler.setFormatter(logs.Formatter(as_json=request.param))
    return logging.getLogger("test")


def test_a_line_has_its_context_and_fields(caplog):
    caplog.handler.setFormatter(logs.Formatter(as_json=True))
    with logs.context(job="j"), logs.context(attempt=2):
        logging.getLogger("test").warning("two\nlines", extra={"seconds": 1.5})
    logging.getLogger("test").warning("outside")
    inside, outside = map(json.loads, caplog.text.splitlines())
    assert inside.items() >= {"message": "two\nlines", "job": "j", "attempt": 2, "seconds": 1.5}.items()
    assert "job" not in outside


@pytest.mark.parametrize(
    "text",
    [
        "redis://:abc123@host/0",
        "postgresql://ann:abc123@x@host/db",
        "host=db password=abc123 user=ann",
        "/v1/jobs?key=ordfit_0123456789ab_abc123",
        "whsec_x+/abc123=",
    ],
)
def test_passwords_and_keys_are_masked(log, caplog, text):
    log.warning("at %s", text, extra={"where": text})
    assert "***" in caplog.text and "abc123" not in caplog.text


def test_a_traceback_shows_where_but_not_what(log, caplog):
    try:
        try:
            float("Mrs Smith")
        except ValueError as error:
            raise KeyError("Mrs Smith") from error
    except KeyError:
        log.exception("failed")
    assert all(word in caplog.text for word in ("ValueError", "KeyError", "test_logs.py"))
    assert "Smith" not in caplog.text


def test_settings_come_from_the_environment_and_show_no_password(monkeypatch):
    monkeypatch.setenv("ORDFIT_DATABASE_URL", "postgresql://ann:hunter2@host/db")
    monkeypatch.setenv("ORDFIT_REDIS_URL", "")
    monkeypatch.setenv("ORDFIT_LIMITS__ROWS", "7")
    settings = Settings()
    assert (settings.database, settings.limits.rows) == ("postgresql://ann:hunter2@host/db", 7)
    with pytest.raises(BadSetting, match="ORDFIT_REDIS_URL"):
        settings.redis  # noqa: B018
    with pytest.raises(ValidationError) as refused:
        Settings(cores=0)
    assert "hunter2" not in f"{settings!r} {settings.model_dump_json()} {refused.value}"


@pytest.mark.parametrize(
    "url",
    [
        *(f"redis://:open{mark}sesame@host:6379/0" for mark in "/?#[]℀"),
        "redis://:123/sesame@host/0",
        "rediss://ann:/sesame@host",
        "redis://ann:sesame",
        "redis+socket://:open/sesame@/run/redis.sock",
    ],
)
def test_a_redis_password_that_would_be_misread_is_refused_unquoted(url):
    with pytest.raises(BadSetting, match="%2F") as refused:
        Settings(redis_url=url).redis  # noqa: B018
    assert "sesame" not in str(refused.value) and refused.value.__context__ is None


@pytest.mark.parametrize(
    "url", ["redis://:a@b%2F@[::1]:6379/0", "redis+socket:///run/a@b/s", "redis+socket://:pw@/run/s"]
)
def test_other_redis_urls_are_taken(url):
    assert Settings(redis_url=url).redis == url
