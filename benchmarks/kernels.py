"""What one row costs in one gradient, for every family and link."""

import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

from benchmarks.datasets import flat
from benchmarks.session import Options, Session
from benchmarks.tables import Table
from benchmarks.workloads import additive
from ordfit.families.structure import FamilyName, LinkName
from ordfit.inference.nuts.export import stan_export
from ordfit.inference.nuts.program import ensure_program
from ordfit.settings import Settings
from tests.support.stan import design_of

ROWS = 10_000


def run(_session: Session, _options: Options) -> list[Table]:
    table = Table("kernels", ("Nanoseconds", *get_args(LinkName)))
    data = flat(ROWS).to_dict()
    for family in get_args(FamilyName):
        designs = (
            design_of(data, formula=additive(), family=family, link=link) for link in get_args(LinkName)
        )
        table.add(family, *(_seconds_a_gradient(stan_export(each)[1]) / ROWS * 1e9 for each in designs))
    return [table]


def _seconds_a_gradient(data: bytes) -> float:
    """CmdStan's own clock for a short chain, over its gradients: one for each step and one for each draw."""
    command = (
        "sample num_samples=150 num_warmup=0 adapt engaged=0 algorithm=hmc stepsize=0.5 data file=data.json"
    )
    with TemporaryDirectory() as directory:
        Path(directory, "data.json").write_bytes(data)
        program = ensure_program(Settings().cache_dir)
        subprocess.run([program, *command.split()], cwd=directory, check=True, capture_output=True)
        output = Path(directory, "output.csv").read_text()
    steps = np.loadtxt([line for line in output.splitlines() if line[0] != "#"][1:], delimiter=",", usecols=4)
    return float(re.findall(r"([\d.]+) seconds \(Sampling\)", output)[0]) / (steps + 1).sum()
