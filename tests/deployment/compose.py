"""docker-compose.yml, as Compose reads it when nothing but the password is set."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def services():
    text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", (ROOT / "docker-compose.yml").read_text())
    return yaml.safe_load(text)["services"]


def postgres_settings():
    _, *options = services()["postgres"]["command"]
    return dict(option.removeprefix("--").split("=") for option in options)
