"""Effective draws per second: NUTS beside Bambi and brms, `auto` beside NUTS, and where the time goes."""

from benchmarks.chart import draw_chart
from benchmarks.rates import Comparison, our_rate, our_seconds, peer_rates, rate_cell, ratio_cell
from benchmarks.session import Options, Session, Timed
from benchmarks.tables import Table, against, figure, remarked, times
from benchmarks.workloads import LARGEST, SAMPLING, Workload

WORKLOADS = SAMPLING + LARGEST  # NUTS on the largest has a suite of its own

AUTO = {"sampler": {"algorithm": "auto"}}
PHASES = ("sampling", "resampling", "summarising", "loo")

# Crossed group terms, on which `auto` only repeats the NUTS fit.
NUTS_ONLY = {"experiment", "waves", "insteval"}

# The targets of `auto`: its least ratio over NUTS, and its most time beside a tenth of the data.
OVER_NUTS = {"panel": 5, "n100k": 10}
TENTHS, LARGEST_GROWTH = {"n1m": "n100k", "panel50k": "panel"}, 12

Fits = dict[str, list[Timed]]  # by workload


def run(session: Session, options: Options) -> list[Table]:
    comparison = Comparison("fits", "Workload")
    auto = Table("auto", ("Workload", "Ran", "Seconds", "ESS/s", "Over NUTS", "Target", "Over the peer"))
    phases = Table("phases", ("Workload", "Seconds", *PHASES, "the rest", "ESS", "Runs", "Peak MB"))
    by_nuts: Fits = {}
    by_auto: Fits = {}
    rates: dict[str, dict[str, float]] = {}  # by workload and tool
    for workload in options.among(WORKLOADS):
        name, request, data = workload.name, workload.request(), workload.data()
        dataset, answers, rates[name] = session.upload(data), {}, {}
        with comparison.table.attempt(name):
            answers = workload.answers(data, options.rerun)
            if workload in SAMPLING:
                with session.peak_memory() as peak:
                    fits = by_nuts[name] = session.fits(request, dataset, options.seeds)
                phases.add(name, *_phases(fits), peak[0] or None)
                comparison.add(workload, fits, peers := peer_rates(fits, answers))
                rates[name] |= {"ordfit": our_rate(fits)} | {peer.peer: peer.rate for peer in peers}
        if name in NUTS_ONLY:
            continue
        with auto.attempt(name):
            fits = by_auto[name] = session.fits(request | AUTO, dataset, options.seeds)
            peers = peer_rates(fits, answers)
            over_peer = ratio_cell(workload, fits, peers[0]) if peers else "not run"
            ours = _algorithms(fits), our_seconds(fits), rate_cell(fits)
            auto.add(name, *ours, *_beside_nuts(workload, by_auto, by_nuts), over_peer)
            rates[name] |= {"ordfit, auto": our_rate(fits)} | {peer.peer: peer.rate for peer in peers}
    if options.write:
        draw_chart(rates)
    return [comparison.finished(), auto, phases]


def _algorithms(fits: list[Timed]) -> str:
    return ", ".join(sorted({fit.result["diagnostics"]["algorithm"] for fit in fits}))


def _beside_nuts(workload: Workload, by_auto: Fits, by_nuts: Fits) -> tuple[str, str]:
    """The cells of the ratio and of the target."""
    name = workload.name
    if name in by_nuts and our_rate(by_nuts[name]):
        ratio = our_rate(by_auto[name]) / our_rate(by_nuts[name])
        return times(ratio), against(OVER_NUTS.get(name), ratio)
    if (tenth := TENTHS.get(name)) in by_auto:
        growth = our_seconds(by_auto[name]) / our_seconds(by_auto[tenth])
        target = f"{LARGEST_GROWTH}× {tenth}'s time at most; takes {figure(growth)}×"
        return "", remarked(target, {"missed": growth > LARGEST_GROWTH})
    return "", ""


def _phases(fits: list[Timed]) -> tuple[float, ...]:
    """Of the fit with the median time."""
    middle = sorted(fits, key=lambda fit: fit.seconds)[len(fits) // 2]
    spent = [middle.result["timings"].get(phase, 0) for phase in PHASES]
    runs = len(middle.result["diagnostics"]["runs"])
    return middle.seconds, *spent, middle.seconds - sum(spent), middle.ess, runs
