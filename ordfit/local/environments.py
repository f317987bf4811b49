"""Environments of conda-forge packages, each installed once into a cache.

An environment counts as installed only once its receipt exists, and the receipt is written last. Whatever
an interrupted install left is thrown away by the next one. With a receipt, nothing touches the network.
"""

import hashlib
import json
import logging
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ordfit.local.errors import StartError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    name: str
    title: str  # as the user reads it
    specs: tuple[str, ...]

    def prefix(self, cache: Path) -> Path:
        """Where it is installed. Other specs give another place, so upgrades disturb nothing that runs."""
        digest = hashlib.sha256(" ".join(self.specs).encode()).hexdigest()[:8]
        return cache.absolute() / f"{self.name}-{digest}"


@dataclass(frozen=True)
class Environment:
    prefix: Path
    activation: dict[str, str]  # the variables that the packages' activation scripts set

    @property
    def variables(self) -> dict[str, str]:
        """This process's environment variables, with the environment activated."""
        path = os.pathsep.join([str(self.prefix / "bin"), os.environ.get("PATH", os.defpath)])
        return {**os.environ, **self.activation, "PATH": path}


def ensure_environment(recipe: Recipe, cache: Path) -> Environment:
    """The installed environment. Of several callers, one installs it and the others wait."""
    prefix = recipe.prefix(cache)
    if environment := _installed(prefix):
        return environment
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            return _installed(prefix) or _install(recipe, prefix)
    except OSError as error:
        raise StartError(f"Could not install {recipe.title} into {prefix.parent}: {error}") from error


def _receipt(prefix: Path) -> Path:
    return prefix / "receipt.json"


def _installed(prefix: Path) -> Environment | None:
    try:
        receipt = json.loads(_receipt(prefix).read_text())
    except (OSError, ValueError):
        return None
    # Packages have their prefix written into them, so a cache that was moved is of no use.
    return Environment(prefix, receipt["activation"]) if receipt["prefix"] == str(prefix) else None


def _install(recipe: Recipe, prefix: Path) -> Environment:
    from ordfit.local import packages  # a large extension, which later starts do without

    log.info("Installing %s into %s (first use only)", recipe.title, prefix.parent)
    downloads = prefix.with_suffix(".downloads")
    _receipt(prefix).unlink(missing_ok=True)
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    packages.install(recipe.title, recipe.specs, prefix, downloads)
    shutil.rmtree(downloads)
    activation = _variables_set_by(packages.activation_script(prefix))
    os.sync()  # after a power cut, a receipt must not vouch for files that never reached the disk
    _receipt(prefix).write_text(json.dumps({"prefix": str(prefix), "activation": activation}, indent=1))
    log.info("Installed %s", recipe.title)
    return Environment(prefix, activation)


def _variables_set_by(script: str) -> dict[str, str]:
    """Run the script in a bare shell, so that the caller's own compiler flags stay out of the result."""
    listing = subprocess.run(
        ["bash", "-c", f"{{\n{script}\n}} >&2\n/usr/bin/env -0"],
        env={"PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    pairs = (entry.split("=", 1) for entry in listing.split("\0") if entry)
    return {name: value for name, value in pairs if name not in {"PATH", "PWD", "OLDPWD", "SHLVL", "_"}}
