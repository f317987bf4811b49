"""Maximum likelihood on 100,000 rows, beside `ordinal::clm` with `confint`, and statsmodels."""

from statistics import median

import numpy as np

from benchmarks.peers import run_peer
from benchmarks.session import Options, Session
from benchmarks.tables import Table, figure
from benchmarks.workloads import additive, simulated


def run(session: Session, options: Options) -> Table:
    table = Table("ml", ("Tool", "Intervals", "Seconds", "Ratio", "Largest gap, in SEs"))
    data, request = simulated(100_000), {"formula": additive(), "method": "ml"}
    fits = [session.fit(request, data) for _ in options.seeds]
    seconds = median(fit.seconds for fit in fits)
    table.add("ordfit, from POST to answer", "profile", seconds, "", "")
    slopes = [row for row in fits[0].result["parameters"] if row["name"].startswith("b[")]
    ours = np.array([[row[key] for row in slopes] for key in ("estimate", "lower", "upper", "se")])
    for peer, intervals in () if options.quick else (("clm", "profile"), ("statsmodels", "Wald")):
        answer = run_peer(peer, request, data)
        gap = np.abs((np.array(answer["slopes"]) - ours[:3]) / ours[3]).max()
        table.add(
            answer["version"],
            intervals,
            answer["seconds"],
            f"**{figure(answer['seconds'] / seconds)}×**",
            f"{gap:.3f}",
        )
    return table
