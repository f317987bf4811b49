"""The lock files against pyproject.toml, and the package against the libraries that are installed."""

import ast
import importlib
import pkgutil
import re
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

import ordfit
from ordfit.cli import app
from tests.deployment.compose import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {"runtime": PROJECT["dependencies"], "dev": PROJECT["optional-dependencies"]["dev"]}


def locked(name):
    """Each package's versions, of which there are several if they differ between Pythons."""
    versions = defaultdict(set)
    for package, version in re.findall(r"^(\S+)==(\S+)", lock_text(name), re.MULTILINE):
        versions[package].add(version)
    return versions


def lock_text(name):
    return (ROOT / "requirements" / f"{name}.txt").read_text()


@pytest.mark.parametrize("name", DECLARED)
def test_the_lock_file_meets_what_is_declared_and_names_no_registry(name):
    versions = locked(name)
    for requirement in map(Requirement, DECLARED[name]):
        found = versions[canonicalize_name(requirement.name)]
        assert found and all(map(requirement.specifier.contains, found)), f"{requirement}: run `make lock`"
    assert not re.search(r"://|^-", lock_text(name), re.MULTILINE)


def test_the_tests_run_on_the_versions_that_are_shipped():
    tested = locked("dev")
    assert all(versions <= tested[package] for package, versions in locked("runtime").items())


def test_each_dependency_has_a_floor_and_celery_a_ceiling():
    bounds = {
        each.name: {s.operator for s in each.specifier} for each in map(Requirement, DECLARED["runtime"])
    }
    assert all(operators & {">=", "=="} for operators in bounds.values())
    assert "<" in bounds["celery"]


def test_the_package_imports_nothing_that_only_the_tests_install():
    imported = set()
    for file in (ROOT / "ordfit").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers, shipped = packages_distributions(), set(locked("runtime"))
    for module in imported - sys.stdlib_module_names - {"ordfit"}:
        assert shipped & set(map(canonicalize_name, providers[module])), f"Declare {module} in pyproject.toml"


def test_every_module_imports_and_the_command_line_builds():
    for module in pkgutil.walk_packages(ordfit.__path__, "ordfit."):
        if not module.name.startswith(("ordfit.__main__", "ordfit.migrations.")):  # these run when imported
            importlib.import_module(module.name)
    shown = CliRunner().invoke(app, ["fit", "--help"], catch_exceptions=False)
    assert shown.exit_code == 0 and "formula" in shown.output.lower()
