"""The other tools, each in an environment of its own in the cache, and how to run their scripts."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from ordfit.local.conda_environments import Environment, EnvironmentSpec, ensure_environment
from ordfit.settings import Settings

SCRIPTS = Path(__file__).parent / "scripts"

# rstan, which brms loads, does not work with a newer RcppParallel.
_R_PACKAGES = (
    "r-brms 2.23.*",
    "r-cmdstanr",
    "r-rcppparallel 5.1.9.*",
    "r-ordinal",
    "r-lme4",
    "r-survey",
    "r-jsonlite",
)
_R = EnvironmentSpec("peers-r", "brms and ordinal", _R_PACKAGES)
_PYTHON = EnvironmentSpec("peers-python", "Python for Bambi", ("python 3.12.*", "pip"))
_PYTHON_PACKAGES = ("bambi==0.21.*", "nutpie", "statsmodels")


def _r() -> Environment:
    return ensure_environment(_R, Settings().cache_dir)


def _python() -> Environment:
    environment = ensure_environment(_PYTHON, Settings().cache_dir)
    install = [environment.prefix / "bin" / "python", "-m", "pip", "install", "-q", *_PYTHON_PACKAGES]
    subprocess.run(install, check=True, capture_output=True)
    return environment


def run_peer(peer: str, task: dict[str, Any], data: pl.DataFrame) -> dict[str, Any]:
    """Run a peer's script in a directory with `task.json` and `data.csv`, and return its `answer.json`."""
    (script,) = SCRIPTS.glob(f"fit_{peer}.*")
    environment, interpreter = (_r(), "Rscript") if script.suffix == ".R" else (_python(), "python")
    with TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "task.json").write_text(json.dumps(task))
        data.write_csv(directory / "data.csv")
        command = [environment.prefix / "bin" / interpreter, script]
        done = subprocess.run(
            command, cwd=directory, env=environment.variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{peer} failed:\n{done.stderr[-3000:]}")
        return json.loads((directory / "answer.json").read_text())


def insteval() -> pl.DataFrame:
    """ETH Zurich's lecture ratings, from lme4: too large to keep in the repository."""
    environment = _r()
    export = (
        "write.csv(with(lme4::InstEval, data.frame(rating=y, service, student=s, lecturer=d)), row.names=F)"
    )
    command = [environment.prefix / "bin" / "Rscript", "-e", export]
    text = subprocess.run(command, env=environment.variables, capture_output=True, check=True).stdout
    return pl.read_csv(text)
