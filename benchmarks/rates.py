"""Effective draws per second, of ordfit and of the peers that sample, and whether their answers agree."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from benchmarks.session import Options, Session, Timed
from benchmarks.tables import Cell, Table, against, figure, remarked, times
from benchmarks.workloads import Workload
from ordfit.inference.diagnostics.convergence import summarise

CHAINS = 4
LARGEST_RHAT, LEAST_ESS = 1.01, 400  # as for ordfit's `converged`
LARGEST_GAP = 0.5  # in posterior SDs: far beyond the Monte Carlo error of a usable run

# The class of ordfit's parameters that a peer's name belongs to. The first pattern that matches holds.
_CLASSES = {
    r"(?:b_Intercept|threshold)\[": "threshold",
    r"b_disc_": "b_disc",
    r"bcs_": "b_cs",
    r"simo_": "simplex",
    r"bs_|sds_": "smooth",
    r"sd_(\w+?)__disc_": r"sd_disc \1",
    r"sd_(\w+?)__": r"sd \1",
    r"cor_(\w+?)__(.+?)__(.+)": r"cor[\1,\2,\3]",
    r".*\|(\w+)_sigma": r"sd \1",
    r"": "b",
}


@dataclass(frozen=True)
class PeerRate:
    peer: str
    version: str
    rate: float  # the median over seeds
    compile_seconds: float
    converged: bool
    gap: float  # the largest between its posterior means and ordfit's, in posterior SDs


def our_rate(fits: list[Timed]) -> float:
    """The median over seeds. A fit that has not converged counts for nothing."""
    return median(fit.ess / fit.seconds * fit.converged for fit in fits)


def our_seconds(fits: list[Timed]) -> float:
    return median(fit.seconds for fit in fits)


def rate_cell(fits: list[Timed]) -> str:
    failed = sum(not fit.converged for fit in fits)
    return remarked(figure(our_rate(fits)), {f"{failed} of {len(fits)} not converged": failed > 0})


class Comparison:
    """A table of ordfit's rate beside that of the fastest peer."""

    def __init__(self, name: str, subject: str) -> None:
        theirs = ("Fastest peer", "Ratio", "Target", "Other peer", "Gap")
        self.table = Table(name, (subject, "ordfit, s", "ordfit", *theirs))
        self._peers: list[PeerRate] = []

    def add(self, workload: Workload, fits: list[Timed], peers: list[PeerRate]) -> None:
        self._peers += peers
        self.table.add(workload.name, our_seconds(fits), rate_cell(fits), *_beside(workload, fits, peers))

    def finished(self) -> Table:
        if self._peers:
            versions = "; ".join(sorted({peer.version for peer in self._peers}))
            seconds = median(peer.compile_seconds for peer in self._peers)
            self.table.notes.append(
                f"Peers: {versions}. Compiling, not counted, takes about {seconds:.0f} s a model."
            )
        return self.table


def compare(
    session: Session, options: Options, name: str, subject: str, workloads: Iterable[Workload]
) -> Table:
    comparison = Comparison(name, subject)
    for workload in options.among(workloads):
        with comparison.table.attempt(workload.name):
            data = workload.data()
            fits = session.fits(workload.request(), session.upload(data), options.seeds)
            comparison.add(workload, fits, peer_rates(fits, workload.answers(data, options.rerun)))
    return comparison.finished()


def ratio_cell(workload: Workload, fits: list[Timed], peer: PeerRate) -> str:
    remarks = {
        "short run": workload.short,
        "peer not converged": not peer.converged,
        "answers differ": peer.gap > LARGEST_GAP,
    }
    return remarked(times(our_rate(fits) / peer.rate), remarks)


def peer_rates(fits: list[Timed], answers: dict[str, dict[str, Any]]) -> list[PeerRate]:
    """The fastest first."""
    peers = (_assess(peer, answer, fits[0].result["parameters"]) for peer, answer in answers.items())
    return sorted(peers, key=lambda peer: -peer.rate)


def _beside(workload: Workload, fits: list[Timed], peers: list[PeerRate]) -> tuple[Cell, ...]:
    if not peers:
        return "not run", "", against(workload.target, None)
    fastest, *others = peers
    return (
        f"{fastest.peer} {figure(fastest.rate)}",
        ratio_cell(workload, fits, fastest),
        against(workload.target, our_rate(fits) / fastest.rate),
        ", ".join(f"{other.peer} {figure(other.rate)}" for other in others),
        f"{max(peer.gap for peer in peers):.2f}",
    )


def _assess(peer: str, answer: dict[str, Any], ours: list[dict[str, Any]]) -> PeerRate:
    """A run's draws are by name, chain after chain."""
    runs = answer["runs"]
    draws = [np.array(list(run["draws"].values())) for run in runs]  # each (parameters, draws)
    summaries = [summarise(values, CHAINS, 0.95) for values in draws]
    ess = np.array([min(summary.ess_bulk.min(), summary.ess_tail.min()) for summary in summaries])
    rhat = np.median([summary.rhat.max() for summary in summaries])
    divergences = median(run["divergences"] for run in runs)
    return PeerRate(
        peer=peer,
        version=answer["version"],
        rate=float(np.median(ess / [run["seconds"] for run in runs])),
        compile_seconds=answer["compile"],
        converged=bool(rhat <= LARGEST_RHAT and np.median(ess) >= LEAST_ESS and not divergences),
        gap=_gap(dict(zip(runs[0]["draws"], np.hstack(draws).mean(axis=1), strict=True)), ours),
    )


def _gap(means: dict[str, float], ours: list[dict[str, Any]]) -> float:
    """Within a class, every tool has the same order. The coefficients of `s()` are each tool's own."""
    theirs = _grouped((_their_class(name), mean) for name, mean in means.items())
    shared = _grouped((_our_class(row["name"]), row) for row in ours if "[s(" not in row["name"])
    return max(
        abs(mean - row["estimate"]) / row["se"]
        for name, rows in shared.items()
        for row, mean in zip(rows, theirs[name], strict=True)
    )


def _their_class(name: str) -> str:
    return next(
        match.expand(ours) for pattern, ours in _CLASSES.items() if (match := re.match(pattern, name))
    )


def _our_class(name: str) -> str:
    """With the grouping factor, if it has one. A correlation stands alone, since brms has another order."""
    kind, first, *_ = re.split(r"[\[,]", name)
    if kind == "cor":
        return name.replace("=", "")
    return f"{kind} {first}" if kind in ("sd", "sd_disc") else kind


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
