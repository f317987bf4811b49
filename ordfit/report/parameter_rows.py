"""Each parameter as a report gives it: with its meaning, and an odds ratio only where one can be read."""

from dataclasses import dataclass

from ordfit.plots.estimates import Estimate, interpreted
from ordfit.report.formats import MISSING, format_estimate
from ordfit.results.fit import StoredFit
from ordfit.results.interpretation.meanings import Interpretation
from ordfit.results.schema import ParameterSummary


@dataclass(frozen=True)
class ParameterRow:
    summary: ParameterSummary
    interpretation: Interpretation

    @property
    def is_clear(self) -> bool:
        """Whether its interval leaves out zero. A missing end is an unbounded one."""
        return (self.summary.lower or 0) > 0 or (self.summary.upper or 0) < 0

    @property
    def odds_ratio(self) -> list[str]:
        """The estimate and its interval for one step, if any, with the digits that tell the ends apart."""
        summary, step = self.summary, self.interpretation.odds_ratio_step
        if step is None:
            return []
        ratio = Estimate.of(summary).times(step).exp()
        precision = min(0.1, 10 * step * (summary.se or 1))  # relative
        return [
            format_estimate(r, r * precision) if r else "0" for r in (ratio.value, ratio.lower, ratio.upper)
        ]

    @property
    def figures(self) -> list[str]:
        """The estimate, its standard error, and the ends of its interval."""
        own = Estimate.of(self.summary)
        return [format_estimate(each, self.summary.se) for each in (own.value, own.se, own.lower, own.upper)]

    @property
    def interval(self) -> str:
        ends = self.figures[2:]
        return MISSING if ends == [MISSING, MISSING] else " to ".join(ends)


def parameter_rows(fit: StoredFit) -> list[ParameterRow]:
    return [*map(ParameterRow, fit.result.parameters, interpreted(fit))]
