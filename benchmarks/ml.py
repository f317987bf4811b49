"""Seconds for a maximum likelihood fit with standard errors, beside the fastest tool for each model."""

from statistics import median
from typing import Any

import numpy as np

from benchmarks.session import Options, Session
from benchmarks.tables import Table, against, figure, remarked, times
from benchmarks.workloads import MAXIMUM_LIKELIHOOD, Workload

WORKLOADS = MAXIMUM_LIKELIHOOD

# Optimisers stop at different places. A wider gap than this, in standard errors, means another model.
LARGEST_GAP = 0.05


def run(session: Session, options: Options) -> list[Table]:
    return [compare(session, options, "ml", WORKLOADS)]


def compare(session: Session, options: Options, name: str, workloads: tuple[Workload, ...]) -> Table:
    ours = ("Workload", "ordfit, s", "Default quadrature, s")
    table = Table(
        name, (*ours, "Fastest peer, s", "Ratio", "Target", "Over its first call", "Others, s", "Gap")
    )
    versions = set()
    for workload in options.among(workloads):
        with table.attempt(workload.name):
            data, request = workload.data(), workload.request()
            dataset = session.upload(data)
            seconds, result = _fit(session, request, dataset, options)
            by_default = None
            if request.pop("quadrature", None):
                by_default, _ = _fit(session, request, dataset, options)
            answers = workload.answers(data, options.rerun)
            versions |= {answer["version"] for answer in answers.values()}
            table.add(workload.name, seconds, by_default, *_beside(workload, seconds, result, answers))
    table.notes.append(f"Peers: {'; '.join(sorted(versions)) or 'none'}.")
    return table


def _fit(
    session: Session, request: dict[str, Any], dataset: str, options: Options
) -> tuple[float, dict[str, Any]]:
    """The median seconds, and the result."""
    fits = session.fits(request, dataset, options.seeds)
    assert fits[0].converged
    return median(fit.seconds for fit in fits), fits[0].result


def _beside(
    workload: Workload, seconds: float, result: dict[str, Any], answers: dict[str, dict[str, Any]]
) -> tuple[str, ...]:
    if not answers:
        return "not run", "", against(workload.target, None)
    best = {peer: min(answer["seconds"]) for peer, answer in answers.items()}
    fastest, *others = sorted(best, key=best.__getitem__)
    ratio = best[fastest] / seconds
    first_call = min(answer["seconds"][0] for answer in answers.values())
    gap = max(_gap(result, answer) for answer in answers.values())
    remarks = {"peer not converged": not answers[fastest]["converged"], "answers differ": gap > LARGEST_GAP}
    return (
        f"`{fastest}` {figure(best[fastest])}",
        remarked(times(ratio), remarks),
        against(workload.target, ratio),
        f"{figure(first_call / seconds)}×",
        ", ".join(f"`{peer}` {figure(best[peer])}" for peer in others),
        f"{gap:.3f}",
    )


def _gap(result: dict[str, Any], answer: dict[str, Any]) -> float:
    """The largest difference in a slope or its error, in standard errors, or in the log-likelihood."""
    slopes, errors = np.array(
        [(row["estimate"], row["se"]) for row in result["parameters"] if row["name"].startswith("b[")]
    ).T
    gaps = [*(slopes - answer["slopes"]) / errors, *(errors - answer["errors"]) / errors]
    if answer["log_likelihood"] is not None:  # a survey has none
        gaps.append(result["log_likelihood"] - answer["log_likelihood"])
    return float(np.abs(gaps).max())
