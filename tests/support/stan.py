"""Asking a compiled Stan program for its log density and its transformed parameters."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import numpy as np

from ordfit.data.table import Table
from ordfit.inference.nuts.stan_data import to_json
from ordfit.limits import Limits
from ordfit.local.toolchain import ensure_toolchain
from ordfit.model.design.build import build_design
from ordfit.model.request import ModelRequest


def design_of(data, **request):
    table = Table.from_json(
        {name: np.asarray(values).tolist() for name, values in data.items()}, "", Limits()
    )
    return build_design(ModelRequest.model_validate(request), table, Limits())


def plain_program(cache):
    """plain.stan, compiled as CmdStan does by default but without optimisation, which takes far longer."""
    source, toolchain = Path(__file__).with_name("plain.stan"), ensure_toolchain(cache)
    program = cache / "tests" / f"plain_{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        shutil.copy(source, program.with_suffix(".stan"))
        command = ["make", "CPPFLAGS_OPTIM=-O0", "-o", "src/cmdstan/main.o", program]
        subprocess.run(
            command, cwd=toolchain.cmdstan, env=toolchain.environment, check=True, capture_output=True
        )
    return program


def assert_gradient_matches_differences(probe, point):
    """The program overwrites parts of its vectors, which a gradient could get wrong where no value does."""
    steps = 1e-5 * np.eye(len(point))
    values, gradients = probe.log_density(np.vstack([point, point + steps, point - steps]))
    above, below = values[1:].reshape(2, -1)
    np.testing.assert_allclose(gradients[0], (above - below) / 2e-5, rtol=1e-5, atol=1e-6)


class Probe:
    """A program with its data."""

    def __init__(self, program, data, directory):
        self.program, self.directory = program, directory
        directory.mkdir(exist_ok=True)
        (directory / "data.json").write_bytes(to_json(data))

    def log_density(self, points):
        """Values (points,) and gradients (points, parameters) at unconstrained points."""
        _, table = self._run({"params_r": np.atleast_2d(points)}, "log_prob", "unconstrained_params=in.json")
        return table[:, 0], table[:, 1:]

    def log_density_of(self, parameters):
        return self._run(parameters, "log_prob", "constrained_params=in.json")[1][0, 0]

    def variables(self, parameters):
        """Every output variable at these parameters, flat."""
        command = ("sample", "num_samples=1", "num_warmup=0", "algorithm=fixed_param", "init=in.json")
        names, (row,) = self._run(parameters, *command)
        bases = np.array([name.split(".")[0] for name in names])
        return {base: row[bases == base] for base in set(bases)}

    def _run(self, given, *arguments):
        (self.directory / "in.json").write_bytes(to_json(given))
        command = [
            self.program,
            *arguments,
            "data",
            "file=data.json",
            "output",
            "file=out.csv",
            "sig_figs=18",
        ]
        done = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-500:] + done.stderr
        header, *lines = (x for x in (self.directory / "out.csv").read_text().splitlines() if x[0] != "#")
        return header.split(","), np.loadtxt(lines, delimiter=",", ndmin=2)
