"""Run a sample of the tests at both ends of what pyproject.toml allows, each in a new environment.

`lowest` is the oldest Python with the oldest version of each dependency. `newest` is the newest Python with
the newest versions, for which the lock file must have wheels too. The Pythons come from conda-forge.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from ordfit.local.conda_environments import EnvironmentSpec, ensure_environment

ROOT = Path(__file__).parents[2]
UV = str(Path(sys.executable).with_name("uv"))
TEST_TOOLS = ("hypothesis", "mpmath", "playwright", "pytest", "xarray", "xlsxwriter")
# These import every module, and go through the API, the worker, the sampler, the readers and the exports.
SAMPLE = (
    "tests/deployment/test_dependencies.py",
    "tests/unit/tables/test_packed_files.py",
    "tests/unit/tables/test_statistical_files.py",
    "tests/integration/test_deployed_servers.py",
    "tests/integration/test_stored_releases.py",
    "tests/acceptance/test_results.py",
)


def run(*command):
    subprocess.run(command, cwd=ROOT, check=True)


def new_environment(python, directory):
    """The interpreter of an empty virtual environment."""
    conda = ensure_environment(EnvironmentSpec("python", python, (python,)), directory)
    run(conda.prefix / "bin" / "python", "-m", "venv", directory / "venv")
    return directory / "venv" / "bin" / "python"


def lowest(directory):
    oldest = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    python = new_environment(f"python {oldest.removeprefix('>=')}.*", directory)
    pins = directory / "lowest.txt"
    options = ["--quiet", f"--python={python}"]
    run(UV, "pip", "compile", *options, "--resolution=lowest-direct", "pyproject.toml", "-o", pins)
    run(UV, "pip", "install", *options, "--requirements", pins, "--editable", ".", *TEST_TOOLS)
    return python


def newest(directory):
    python = new_environment("python", directory)
    install = (UV, "pip", "install", "--quiet", f"--python={python}")
    run(*install, "--dry-run", "--only-binary=:all:", "--requirements", "requirements/runtime.txt")
    run(*install, "--editable", ".", *TEST_TOOLS)
    return python


def main():
    ends = {"lowest": lowest, "newest": newest}
    parser = argparse.ArgumentParser(prog="python -m tests.deployment.versions", description=__doc__)
    parser.add_argument("--only", choices=ends)
    parser.add_argument("tests", nargs="*", default=SAMPLE, help="what to run in place of the sample")
    options = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    failed = []
    for name in [options.only] if options.only else ends:
        with tempfile.TemporaryDirectory(prefix=f"ordfit-{name}-") as directory:
            try:
                python = ends[name](Path(directory))
                run(python, "--version")
                run(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options.tests)
            except subprocess.CalledProcessError:
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main()
