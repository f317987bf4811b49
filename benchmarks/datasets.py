"""Simulated data for the benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ordfit.arrays import Floats, Ints

THRESHOLDS = (-2, -0.7, 0.7, 2)


def _graded(random: np.random.Generator, eta: Floats, thresholds: Sequence[float] = THRESHOLDS) -> Ints:
    """Responses from the cumulative logit model."""
    return 1 + np.searchsorted(thresholds, eta + random.logistic(size=len(eta)))


def flat(rows: int, continuous: bool = False, seed: int = 1) -> pl.DataFrame:
    """Ten standard normal predictors with slopes from normal(0, 0.3), and five categories or a skewed `y`."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 10)).round(4)
    eta = x @ random.normal(0, 0.3, 10)
    y = np.exp((eta + random.logistic(size=rows)) / 3).round(6) if continuous else _graded(random, eta)
    return pl.DataFrame({"y": y, **{f"x{j + 1}": column for j, column in enumerate(x.T)}})


def survey(rows: int = 100_000, clusters: int = 200, seed: int = 2) -> pl.DataFrame:
    """`flat`, with a weight `w` and a `cluster` for each row."""
    random = np.random.default_rng(seed)
    return flat(rows).with_columns(
        w=random.uniform(0.5, 3, rows), cluster=random.integers(clusters, size=rows)
    )


def experiment(people: int = 60, items: int = 40, seed: int = 1) -> pl.DataFrame:
    """A two by two design in which everyone rates every item on seven points, and all four effects vary."""
    random = np.random.default_rng(seed)
    person, item = np.divmod(np.arange(people * items), items)
    a, b = (person + item) % 2 - 0.5, (person + item) % 4 // 2 - 0.5
    by_person = random.normal(0, [1.2, 0.6, 0.4, 0.2], (people, 4))
    by_item = random.normal(0, [0.7, 0.4, 0.2, 0], (items, 4))
    slopes = np.array([0, 0.8, -0.4, 0.3]) + by_person[person] + by_item[item]
    eta = np.vecdot(np.column_stack([np.ones(len(a)), a, b, a * b]), slopes)
    y = _graded(random, eta, [-3, -1.8, -0.6, 0.6, 1.8, 3])
    return pl.DataFrame({"y": y, "a": a, "b": b, "person": person, "item": item})


def panel(people: int = 5_000, seed: int = 1) -> pl.DataFrame:
    """Three rows for each person, with a binary `x` and an SD of 1.5."""
    random, person = np.random.default_rng(seed), np.repeat(np.arange(people), 3)
    x = random.integers(0, 2, len(person))
    y = _graded(random, x + random.normal(0, 1.5, people)[person])
    return pl.DataFrame({"y": y, "x": x, "person": person})


def waves(countries: int = 20, count: int = 8, each: int = 5_000, seed: int = 1) -> pl.DataFrame:
    """The number `n` of each answer, among `each` people in every country and wave."""
    random, categories = np.random.default_rng(seed), len(THRESHOLDS) + 1
    country, wave = np.divmod(np.arange(countries * count), count)
    eta = random.normal(0, 1, countries)[country] + random.normal(0, 0.5, count)[wave]
    at_most = 1 / (1 + np.exp(eta[:, None] - THRESHOLDS))
    counts = random.multinomial(each, np.diff(at_most, prepend=0, append=1))
    cells = {"country": country.repeat(categories), "wave": wave.repeat(categories)}
    return pl.DataFrame({"y": np.tile(np.arange(categories) + 1, len(eta)), **cells, "n": counts.ravel()})


def curved(rows: int = 1_000, seed: int = 1) -> pl.DataFrame:
    """A line in `x1`, a wave in `x2`, uneven steps in `band`, and a shift and a scale for each `site`."""
    random = np.random.default_rng(seed)
    x1, x2 = random.normal(size=rows), random.uniform(-2, 2, rows)
    band, site = random.integers(6, size=rows), random.integers(30, size=rows)
    eta = 0.5 * x1 + np.sin(2 * x2) + np.array([-0.7, -0.6, -0.1, 0.1, 0.6, 0.7])[band]
    shift, scale = random.normal(0, 0.7, 30), random.lognormal(0, 0.3, 30)
    y = 1 + np.searchsorted(THRESHOLDS, eta + shift[site] + scale[site] * random.logistic(size=rows))
    return pl.DataFrame({"y": y, "x1": x1, "x2": x2, "band": band, "site": site})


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


def badly_scaled() -> pl.DataFrame:
    x1, x2, x3 = pl.col("x1"), pl.col("x2"), pl.col("x3")
    return simulated(1000, 3, seed=7).with_columns(x1=x1 * 1000 + 50_000, x2=x1 + x2 / 20, x3=x3 / 10)


def rare_categories() -> pl.DataFrame:
    row = pl.int_range(pl.len())
    y = pl.when(row < 2).then(0).when(row < 5).then(6).otherwise("y")
    return simulated(1000, 3, seed=7).with_columns(y=y)
