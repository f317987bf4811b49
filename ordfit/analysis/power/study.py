"""A checked power job: what is to be tested, and where its replicates come from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ordfit.analysis.hypotheses.parsing import Hypothesis
from ordfit.data.table import Table
from ordfit.likelihood.values import Cells
from ordfit.model.spec import Model


@dataclass(frozen=True)
class Plan:
    """Stored with the job, so a new field needs a default."""

    truth: dict[str, float]  # without random effects, which are drawn anew. An s() needs no SD
    hypothesis: Hypothesis
    sizes: tuple[int, ...]  # increasing
    group: str | None
    replicates: int
    alpha: float
    target: float
    seed: int
    notes: tuple[str, ...]

    @cached_property
    def true_value(self) -> float:
        return self.hypothesis.difference(self.truth).item()


class Study(Protocol):
    @property
    def model(self) -> Model: ...

    @property
    def plan(self) -> Plan: ...

    @property
    def hypothesis(self) -> Hypothesis:
        """As it is tested in each replicate."""

    def replicate(self, size: int, random: np.random.Generator) -> tuple[Model, Cells, Table]:
        """Its model and its data, with a row of the table for each cell."""
