"""The models that are timed, and their data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from benchmarks.peers import insteval
from tests.support.data import frame

# Every tool gets these priors, so that the posteriors can be compared.
PRIORS = {"threshold": "normal(0, 5)", "b": "normal(0, 2.5)"}
UNDERSTANDING = ["Nothing", "A little", "More or less", "Something", "Everything"]


@dataclass(frozen=True)
class Workload:
    name: str
    formula: str
    data: Callable[[], pl.DataFrame]
    peers: tuple[str, ...] = ("bambi", "brms")
    family: str = "cumulative"
    link: str = "logit"
    disc: str | None = None
    levels: dict[str, list[str]] = field(default_factory=dict)
    peer_draws: int = 1000  # with fewer, a peer runs once and its warm-up is not counted

    def request(self) -> dict[str, Any]:
        """A job's body, without its data."""
        model = {"formula": self.formula, "family": self.family, "link": self.link, "disc": self.disc}
        return {**model, "levels": self.levels, "priors": PRIORS}


def simulated(
    rows: int, predictors: int = 10, categories: int = 5, groups: Sequence[int] = (), seed: int = 1
) -> pl.DataFrame:
    """Standard normal `x1`…, slopes from normal(0, 0.3), `g1`… with an SD of 1, and equally common `y`."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, predictors))
    latent = x @ random.normal(0, 0.3, predictors) + random.logistic(size=rows)
    columns: dict[str, Any] = {f"x{j + 1}": column for j, column in enumerate(x.T)}
    for j, levels in enumerate(groups):
        columns[f"g{j + 1}"] = level = random.integers(levels, size=rows)
        latent += random.normal(size=levels)[level]
    cuts = np.quantile(latent, np.arange(1, categories) / categories)
    return pl.DataFrame({"y": np.searchsorted(cuts, latent) + 1, **columns})


def experiment(people: int = 60, items: int = 40, seed: int = 1) -> pl.DataFrame:
    """A two by two design in which everyone rates every item on seven points, and all four effects vary."""
    random = np.random.default_rng(seed)
    person, item = np.divmod(np.arange(people * items), items)
    a, b = (person + item) % 2 - 0.5, (person + item) % 4 // 2 - 0.5
    by_person = random.normal(0, [1.2, 0.6, 0.4, 0.2], (people, 4))
    by_item = random.normal(0, [0.7, 0.4, 0.2, 0], (items, 4))
    slopes = np.array([0, 0.8, -0.4, 0.3]) + by_person[person] + by_item[item]
    latent = np.vecdot(np.column_stack([np.ones(len(a)), a, b, a * b]), slopes) + random.logistic(size=len(a))
    y = 1 + np.searchsorted([-3, -1.8, -0.6, 0.6, 1.8, 3], latent)
    return pl.DataFrame({"y": y, "a": a, "b": b, "person": person, "item": item})


def panel(people: int = 5_000, seed: int = 1) -> pl.DataFrame:
    """Three rows for each person, with a binary `x` and an SD of 1.5."""
    random, person = np.random.default_rng(seed), np.repeat(np.arange(people), 3)
    x = random.integers(0, 2, len(person))
    latent = x + random.normal(0, 1.5, people)[person] + random.logistic(size=len(x))
    return pl.DataFrame({"y": 1 + np.searchsorted([-2, -0.7, 0.7, 2], latent), "x": x, "person": person})


def additive(predictors: int = 10) -> str:
    return "y ~ " + " + ".join(f"x{j + 1}" for j in range(predictors))


WORKLOADS = (
    Workload("wine", "rating ~ temperature + contact + factor(bottle) + (1 | judge)", lambda: frame("wine")),
    Workload(
        "reading",
        "understanding ~ read",
        lambda: frame("reading"),
        levels={"understanding": UNDERSTANDING},
    ),
    Workload(
        "soup",
        "sureness ~ product + (1 + product || respondent)",
        lambda: frame("soup"),
        link="probit",
    ),
    Workload(
        "soup, correlated",
        "sureness ~ product + (1 + product | respondent)",
        lambda: frame("soup"),
        peers=("brms",),  # Bambi does not fit the correlation
        link="probit",
    ),
    Workload("n10k", additive(), lambda: simulated(10_000)),
    Workload("n10k sratio", additive(), lambda: simulated(10_000), family="sratio"),
    Workload("n100k", additive(), lambda: simulated(100_000), peers=()),
    Workload(
        "insteval",
        "rating ~ service + (1 | student) + (1 | lecturer)",
        insteval,
        peers=("bambi",),
        peer_draws=200,
    ),
)
