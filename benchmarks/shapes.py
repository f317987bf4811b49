"""Models of many shapes, which nothing was tuned to. Where it is quick enough, Bambi fits them too."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from benchmarks.fits import beside, our_rate, peer_cell
from benchmarks.session import Options, Session
from benchmarks.tables import Table, figure
from benchmarks.workloads import Workload, additive, simulated


def _shape(
    name: str, formula: str, data: Callable[[], pl.DataFrame], peer: str = "", **model: str
) -> Workload:
    return replace(Workload(name, formula, data, peers=(peer,) if peer else ()), **model)


def _usual() -> pl.DataFrame:
    return simulated(1000, 3, seed=7)


def _badly_scaled() -> pl.DataFrame:
    x1, x2, x3 = pl.col("x1"), pl.col("x2"), pl.col("x3")
    return _usual().with_columns(x1=x1 * 1000 + 50_000, x2=x1 + x2 / 20, x3=x3 / 10)


def _rare() -> pl.DataFrame:
    row = pl.int_range(pl.len())
    return _usual().with_columns(y=pl.when(row < 2).then(0).when(row < 5).then(6).otherwise("y"))


THREE = additive(3)
SHAPES = (
    _shape("50 rows", THREE, lambda: simulated(50, 3, seed=2), "bambi"),
    _shape("2 categories", THREE, lambda: simulated(1000, 3, 2, seed=3), "bambi"),
    _shape("11 categories", THREE, lambda: simulated(1000, 3, 11, seed=4), "bambi"),
    _shape("100 categories", THREE, lambda: simulated(3000, 3, 100, seed=5)),
    _shape("100 categories, sratio", THREE, lambda: simulated(3000, 3, 100, seed=5), family="sratio"),
    _shape("1 predictor", additive(1), lambda: simulated(1000, 1, seed=6), "bambi"),
    _shape("200 predictors", additive(200), lambda: simulated(3000, 200, seed=6), "brms"),
    _shape("correlated, badly scaled", THREE, _badly_scaled),
    _shape("rare categories", THREE, _rare, "bambi"),
    _shape("probit", THREE, _usual, "bambi", link="probit"),
    _shape("sratio, cloglog", THREE, _usual, "bambi", family="sratio", link="cloglog"),
    _shape("acat, probit", THREE, _usual, "brms", family="acat", link="probit"),
    _shape("cratio, cauchit", THREE, _usual, family="cratio", link="cauchit"),
    _shape("cumulative, cs()", "y ~ x1 + x2 + cs(x3)", _usual),
    _shape("disc", THREE, _usual, disc="x1"),
    _shape(
        "1,000 groups of 2", "y ~ x1 + (1 | g1)", lambda: simulated(2000, 1, groups=[1000], seed=8), "bambi"
    ),
    _shape("3 groups of 700", "y ~ x1 + (1 | g1)", lambda: simulated(2100, 1, groups=[3], seed=9), "bambi"),
    _shape("1,000,000 rows", THREE, lambda: simulated(1_000_000, 3, seed=10)),
)


def run(session: Session, options: Options) -> Table:
    table = Table("shapes", ("Shape", "Rows", "ordfit, s", "Runs", "ordfit", "Peer", "Its rate", "Ratio"))
    for shape in (each for each in SHAPES if options.wants(each.name)):
        data, seeds = shape.data(), options.seeds[:1]
        ours = session.fit(shape.request(), data, seeds[0])
        rate, runs = our_rate([ours]), len(ours.result["diagnostics"]["runs"])
        peers = {} if options.quick else beside(shape, data, [ours], seeds)
        theirs = [(peer, peer_cell(fit, 1), f"{figure(rate / fit.rate)}×") for peer, fit in peers.items()]
        table.add(shape.name, len(data), ours.seconds, runs, rate, *(theirs[0] if theirs else ("", "", "")))
    return table
