"""Every setting, read from ORDFIT_* variables. A limit is ORDFIT_LIMITS__<NAME>."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from ordfit.limits import Limits


class BadSetting(Exception):
    """A setting that a command needs is missing or malformed. The message never quotes it."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ORDFIT_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,  # the input may hold a password
        use_attribute_docstrings=True,
    )

    database_url: SecretStr | None = None
    """Postgres, as libpq reads it: postgresql://user:password@host/name."""
    redis_url: SecretStr | None = None
    """Redis: redis://host:6379/0, rediss://host or redis+socket:///path."""
    pool_size: PositiveInt = 8
    """Connections to Postgres that one API process keeps for its requests."""

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    allowed_hosts: tuple[str, ...] = ()
    """Further names that the API answers to on loopback, as a JSON list."""
    api_helpers: PositiveInt = 2
    """Helper processes that one API process uses for large bodies, uploads, batches, plots and exports."""
    fit_cache_bytes: PositiveInt = 512 * 2**20
    """Memory in which one API process keeps the fits that it has read."""

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("ordfit"))
    """Where the embedded database lives."""
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("ordfit"))
    """Where the toolchain and the compiled Stan program live. Deleting it loses nothing."""
    scratch_dir: Path | None = None
    """Where running jobs keep their files. By default, the system's temporary directory."""

    cores: PositiveInt | None = None
    """Chains that one worker runs at once. By default, all the cores that it may use."""
    lease_seconds: float = Field(20.0, ge=0.5, le=86_400)
    """How long a job stays with a worker that sends no heartbeat, before another may take it."""
    reconcile_seconds: float = Field(2.0, gt=0, le=86_400)
    """How often a worker looks for expired leases and for jobs whose wake-up was lost."""
    retention_days: float | None = Field(None, gt=0, le=36_500)
    """Delete finished jobs, batches and data sets after this long. By default they are kept."""

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "json"

    limits: Limits = Field(default_factory=Limits)

    @property
    def database(self) -> str:
        """The URL of Postgres with its password: for connecting, never for printing."""
        return _reveal(self.database_url, "ORDFIT_DATABASE_URL")

    @property
    def redis(self) -> str:
        """The URL of Redis with its password: for connecting, never for printing."""
        url = _reveal(self.redis_url, "ORDFIT_REDIS_URL")
        if not url.startswith(("redis://", "rediss://", "redis+socket://")):  # Celery would take it for AMQP
            raise BadSetting("ORDFIT_REDIS_URL must begin with redis://, rediss:// or redis+socket://.")
        if not _parses_as_meant(url):  # Celery would quote a part of the password as a host or a port
            raise BadSetting(
                "ORDFIT_REDIS_URL must look like redis://:password@host:6379/0. Percent-encode the password: "
                "write / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."
            )
        return url


def _parses_as_meant(url: str) -> bool:
    """Whether the port is a number, and all that comes before the last @ is read as user and password."""
    try:
        urlsplit(url).port  # noqa: B018  # raises if it is not a number
    except ValueError:
        return False
    return not re.match(r"[\w+]+://[^/].*[/?#].*@", url, re.DOTALL)


def _reveal(url: SecretStr | None, variable: str) -> str:
    if url is None:
        raise BadSetting(f"Set {variable}, or use `ordfit serve`, which brings its own servers.")
    return url.get_secret_value()
