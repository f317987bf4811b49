"""The other tools, each in an environment of its own in the cache, and how to run their scripts."""

import hashlib
import json
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl

from ordfit.local.conda_environments import Environment, EnvironmentSpec, ensure_environment
from ordfit.settings import Settings

# Which peers to run: all of them afresh, those with no kept answer, or none.
Rerun = Literal["all", "missing", "none"]

_SCRIPTS = {
    "Bambi": "fit_bambi.py",
    "brms": "fit_brms.R",
    "statsmodels": "fit_statsmodels.py",
    **dict.fromkeys(("lrm", "orm", "clm", "clmm", "svyolr"), "fit_ml.R"),
}

# rstan, which brms loads, does not work with a newer RcppParallel.
_R_PACKAGES = (
    "r-brms 2.23.*",
    "r-cmdstanr",
    "r-rcppparallel 5.1.9.*",
    "r-ordinal",
    "r-lme4",
    "r-survey",
    "r-rms",
    "r-jsonlite",
)
_R = EnvironmentSpec("peers-r", "the peers in R", _R_PACKAGES)
_PYTHON = EnvironmentSpec("peers-python", "Python for Bambi", ("python 3.12.*", "pip"))
_PYTHON_PACKAGES = ("bambi==0.21.*", "nutpie", "statsmodels")

# The idle threads of these libraries spin, which would count as the peer's CPU time.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@cache
def _r() -> Environment:
    return ensure_environment(_R, Settings().cache_dir)


@cache
def _python() -> Environment:
    environment = ensure_environment(_PYTHON, Settings().cache_dir)
    install = [environment.prefix / "bin" / "python", "-m", "pip", "install", "-q", *_PYTHON_PACKAGES]
    subprocess.run(install, check=True, capture_output=True)
    return environment


def peer_answer(peer: str, task: dict[str, Any], data: pl.DataFrame, rerun: Rerun) -> dict[str, Any] | None:
    """What a peer's script writes to `answer.json`, in a directory with `task.json` and `data.csv`.

    The latest answer is kept in the cache. There is none if `rerun` is "none" and nothing was kept.
    """
    script = Path(__file__).parent / "scripts" / _SCRIPTS[peer]
    environment, interpreter = (_r(), "Rscript") if script.suffix == ".R" else (_python(), "python")
    files = {"task.json": json.dumps(task | {"peer": peer}, sort_keys=True), "data.csv": data.write_csv()}
    kept = _kept_at(peer, script.read_text(), *files.values(), *_versions(environment), _processor())
    if rerun == "all" or (rerun == "missing" and not kept.exists()):
        answer = _run([environment.prefix / "bin" / interpreter, script], environment, files)
        kept.parent.mkdir(exist_ok=True)
        (partial := kept.with_suffix(".partial")).write_text(answer)
        partial.replace(kept)
    return json.loads(kept.read_text()) if kept.exists() else None


def _run(command: list[Path], environment: Environment, files: dict[str, str]) -> str:
    with TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text)
        variables = environment.variables | _ONE_THREAD
        done = subprocess.run(command, cwd=directory, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command[-1].name} failed:\n{done.stderr[-3000:]}")
        return Path(directory, "answer.json").read_text()


def _kept_at(peer: str, *causes: str) -> Path:
    """`causes` is all that the answer depends on."""
    digest = hashlib.sha256("\0".join(causes).encode()).hexdigest()[:16]
    return Settings().cache_dir / "peer-answers" / f"{peer}-{digest}.json"


def _versions(environment: Environment) -> list[str]:
    """conda and pip each name a package's record after its version."""
    patterns = ("conda-meta/*.json", "lib/python*/site-packages/*.dist-info")
    return sorted({path.name for pattern in patterns for path in environment.prefix.glob(pattern)})


def _processor() -> str:
    return next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)


@cache
def insteval() -> pl.DataFrame:
    """ETH Zurich's lecture ratings, from lme4: too large to keep in the repository."""
    environment = _r()
    export = (
        "write.csv(with(lme4::InstEval, data.frame(rating=y, service, student=s, lecturer=d)), row.names=F)"
    )
    command = [environment.prefix / "bin" / "Rscript", "-e", export]
    text = subprocess.run(command, env=environment.variables, capture_output=True, check=True).stdout
    return pl.read_csv(text)
