"""Judges a maximum-likelihood job by SciPy's SLSQP, run from many starts on the oracle's likelihood.

It shares no code with ordfit. A fit is right if its log-likelihood is the oracle's and no start leads higher,
its standard errors are those of a numerical Hessian, and its intervals end where the profile likelihood does.
Under separation it is right if its null slopes are those that can run off, and no start leads higher.
A refusal is right if the data are separated, or the best point found is not an isolated interior maximum.
"""

import copy
import itertools
from dataclasses import replace

import numpy as np
from scipy import optimize, stats

from tests.random_models import many_digits
from tests.random_models.models import random_model
from tests.random_models.verdicts import Outcome, Verdict
from tests.support import oracle
from tests.support.jobs import finished

RANDOM_STARTS = 10
HEIGHT_TOLERANCE = 1e-3  # of a log-likelihood
PROFILE_TOLERANCE = 0.01  # of a log-likelihood at an interval's end: a 95% interval is then 94.9% to 95.1%
SE_TOLERANCE = 0.01  # relative
FAR = 20  # interquartile ranges from the median of a `disc` column
QUANTILES = np.linspace(0, 1, 6)
DROP = stats.chi2.ppf(0.95, 1) / 2


class Likelihood:
    """Of theta = [free thresholds, b, b_cs, b_disc], for columns that are centred and scaled by quartiles."""

    def __init__(self, model):
        self.model, cuts = model, model.categories - 1
        x, self.x_centre, self.x_scale = _standardised(model.matrix(model.x), True)
        cs, self.cs_centre, self.cs_scale = _standardised(
            model.matrix(model.cs), model.thresholds == "flexible"
        )
        self.z, _, self.z_scale = _standardised(model.matrix(model.disc), False)
        self.basis = _threshold_basis(model.thresholds, cuts)
        parts = [
            np.broadcast_to(self.basis, (len(x), *self.basis.shape)),
            -np.repeat(x[:, None], cuts, axis=1),
            *(-column[:, None, None] * np.eye(cuts) for column in cs.T),
        ]
        self.design = np.concatenate(parts, axis=2)  # (rows, thresholds, theta but b_disc): gives τ − η
        self.linear, self.first_slope = self.design.shape[2], self.basis.shape[1]
        self.size = self.linear + self.z.shape[1]
        self.widths = np.zeros((0, self.size))  # of each category at each row, if they must be positive
        if model.family == "cumulative" and cuts > 1:
            ends = [0, *cs.argmin(axis=0), *cs.argmax(axis=0)]  # enough for one cs() column
            widths = np.unique(np.diff(self.design[ends], axis=1).reshape(-1, self.linear), axis=0)
            self.widths = np.pad(widths, ((0, 0), (0, self.z.shape[1])))

    def __call__(self, theta):
        """The log-likelihood and its gradient, by central differences in each row's d(τ − η)."""
        model, cuts = self.model, self.model.categories - 1
        with np.errstate(all="ignore"):
            d, gaps = self._discrimination_and_gaps(theta)
            step = 1e-5 * np.maximum(1, np.abs(gaps))
            nudges = np.concatenate([np.zeros((1, cuts)), np.eye(cuts), -np.eye(cuts)])[:, None] * step
            shares = _probabilities(model.family, model.link, gaps + nudges)
            logs = np.log(np.fmax(shares[:, np.arange(len(gaps)), model.y], 1e-300)) * model.weights
            slopes = (logs[1 : cuts + 1] - logs[cuts + 1 :]).T / (2 * step)
            gradient = np.einsum("nk,nkp->p", slopes * d, self.design), (slopes * gaps).sum(axis=1) @ self.z
        return logs[0].sum(), np.concatenate(gradient)

    def _discrimination_and_gaps(self, theta):
        d = np.exp(np.clip(self.z @ theta[self.linear :], -300, 300))[:, None]
        return d, d * (self.design @ theta[: self.linear] - self.model.offset[:, None])

    def theta(self, estimates):
        """From the reported parameters, which are (..., parameters). The map is linear."""
        cuts, slopes = len(self.basis), len(self.x_scale)
        ends = np.cumsum([cuts, slopes, cuts * len(self.cs_scale)])
        thresholds, b, b_cs, b_disc = np.split(estimates, ends)
        b_cs = b_cs.reshape(-1, cuts)
        centred = thresholds - self.x_centre @ b - self.cs_centre @ b_cs
        alpha = np.linalg.lstsq(self.basis, centred)[0]
        return np.r_[alpha, b * self.x_scale, (b_cs * self.cs_scale[:, None]).ravel(), b_disc * self.z_scale]

    def maximise(self, start, fixed=(), scale=1, walls=None):
        """The value and the theta that SLSQP reaches, with the coordinates `fixed` held at the start's.

        `walls` is a matrix and a vector, for matrix @ theta ≥ vector.
        """
        bounds, least = self.widths, np.zeros(len(self.widths))
        if walls is not None:
            bounds, least = np.vstack([bounds, walls[0]]), np.r_[least, walls[1]]
        free = np.delete(np.eye(self.size) * scale, fixed, axis=1) / np.sqrt(self.model.weights.sum())
        best = [-np.inf, start]

        def loss(moves):
            theta = start + free @ moves
            value, gradient = self(theta)
            if value > best[0] and (bounds @ theta - least > -1e-9).all():
                best[:] = value, theta
            return -value, -gradient @ free

        in_order = {
            "type": "ineq",
            "fun": lambda moves: bounds @ (start + free @ moves) - least,
            "jac": lambda _: bounds @ free,
        }
        optimize.minimize(
            loss,
            np.zeros(free.shape[1]),
            jac=True,
            method="SLSQP",
            constraints=[in_order] if len(bounds) else [],
            options={"ftol": 1e-8, "maxiter": 150},
        )
        return tuple(best)

    def starts(self):
        """No slopes; and unless the likelihood is known to be concave, random ones of many sizes."""
        model, random = self.model, np.random.default_rng(self.model.seed)
        first = np.zeros(self.size)
        first[: self.first_slope] = np.linalg.lstsq(
            self.basis, np.linspace(-1, 1, len(self.basis) + 2)[1:-1]
        )[0]
        yield first
        if self.is_concave:
            return
        cuts = len(self.basis)
        for size in np.geomspace(0.5, 8 if model.link == "cauchit" else 3, RANDOM_STARTS):
            start = first * (1 + size)
            slopes = (
                random.normal(0, size, len(model.x)),
                np.repeat(random.normal(0, size, len(model.cs)), cuts),
            )
            start[self.first_slope :] = np.r_[*slopes, random.normal(0, 0.7, len(model.disc))]
            yield start

    @property
    def is_concave(self):
        model = self.model
        return (
            not model.disc and model.link != "cauchit" and (model.family != "acat" or model.link == "logit")
        )

    def information(self, theta):
        """The eigenvalues and axes of minus the Hessian, by differences of the gradient.

        A peak can be far steeper one way than another, so each pass uses the axes that the last one found.
        """
        top, axes = self(theta)[0], np.eye(self.size)
        for _ in range(3):
            rows = []
            for axis in axes:
                for step in 0.01 / 8.0 ** np.arange(30):
                    below, above = self(theta - step * axis), self(theta + step * axis)
                    if abs(2 * top - below[0] - above[0]) < 1e-7:
                        break
                rows.append(axes @ (below[1] - above[1]) / (2 * step))
            # An entry is taken from the flatter of its two axes, whose step was the longer.
            rows = np.array(rows)
            flatness = -np.abs(rows.diagonal())
            values, vectors = np.linalg.eigh(np.where(flatness[:, None] >= flatness, rows, rows.T))
            axes = vectors.T @ axes
            if np.abs(values).max() < 1e4 * np.abs(values).min():
                break
        return values, axes

    def _gains(self, design, categories):
        """Sums of τ − η, in the terms of `design`, that are all positive when their rows are certain."""
        gains, last = [], self.model.categories - 1
        for y, u in zip(categories, design, strict=True):
            if self.model.family == "acat":
                gains += [-u[k:y].sum(axis=0) for k in range(y)]
                gains += [u[y : k + 1].sum(axis=0) for k in range(y, last)]
            else:
                first = max(y - 1, 0) if self.model.family == "cumulative" else 0
                gains += [*-u[first:y], *u[y : y + 1]]
        return np.array(gains)

    def is_separated(self):
        """Whether some direction lowers no row's probability and raises one's: a linear programme."""
        gains = self._gains(self.design, self.model.y)
        return optimize.linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1)).fun < -1e-6

    def can_run_off(self, place):
        """Whether a direction that lowers no row's probability moves this coordinate."""
        gains, unit = self._gains(self.design, self.model.y), np.eye(self.linear)[place]
        ends = (
            optimize.linprog(sign * unit, -gains, np.zeros(len(gains)), bounds=(-1, 1)) for sign in (1, -1)
        )
        return any(end.fun < -1e-6 for end in ends)

    def peaks(self):
        """The value and the theta that each start leads to, highest first."""
        found = [self.maximise(start) for start in self.starts()]
        return sorted([*found, *self._peaks_at_walls()], key=lambda peak: -peak[0])

    def _peaks_at_walls(self):
        """An outlier of `disc` can have so vast a d that its row is either certain or impossible. No gradient
        shows that wall, so the other rows are fitted with it as a constraint.
        """
        model = self.model
        for column, sign in itertools.product(self.z.T, (1, -1)):
            if (far := sign * (column - np.median(column)) > FAR).any():
                others = copy.copy(self)
                others.model = replace(model, weights=model.weights * ~far)
                gains = np.pad(self._gains(self.design[far], model.y[far]), ((0, 0), (0, self.z.shape[1])))
                offsets = np.repeat(model.offset[far, None], model.categories - 1, axis=1)
                walls = gains, self._gains(offsets, model.y[far]) + 1e-6
                found = (others.maximise(start, walls=walls) for start in self.starts())
                value, theta = max(found, key=lambda peak: peak[0])
                if np.isfinite(value):
                    yield self.maximise(theta)


def _probabilities(family, link, gaps):
    """The oracle's, but with no 1 − F(u), which leaves few digits of a small probability."""
    if family == "acat":
        return oracle.probabilities(family, link, gaps)
    f, ones = oracle.DISTRIBUTIONS[link], np.ones((*gaps.shape[:-1], 1))
    below, above = (f.sf(-gaps), f.cdf(-gaps)) if family == "cratio" else (f.cdf(gaps), f.sf(gaps))
    if family == "cumulative":
        is_low = np.concatenate([0 * ones, below], axis=-1) < 0.5
        return np.where(is_low, np.diff(below, prepend=0, append=1), -np.diff(above, prepend=1, append=0))
    return np.concatenate([below, ones], axis=-1) * np.concatenate([ones, above.cumprod(axis=-1)], axis=-1)


def _standardised(columns, centred):
    low, middle, high = np.quantile(columns, [0.25, 0.5, 0.75], axis=0).reshape(3, -1)
    centre, scale = middle * centred, np.where(high > low, high - low, np.ptp(columns, axis=0))
    return (columns - centre) / scale, centre, scale


def _threshold_basis(structure, cuts):
    place = np.arange(cuts) - (cuts - 1) / 2
    if structure == "flexible" or cuts < 3:
        return np.eye(cuts)
    if structure == "equidistant":
        return np.column_stack([np.ones(cuts), place])
    return np.column_stack([np.ones(cuts), *(np.sign(place) * (abs(place) == p) for p in place[place > 0])])


def check(http, seed):
    model = random_model(seed)
    response = http.post("/v1/jobs", json=model.request(method="ml"))
    if response.status_code == 422:
        return model, judge(model, {"error": {"code": response.json()["errors"][0]["detail"]}})
    return model, judge(model, finished(http, response.raise_for_status().json()["id"]))


def judge(model, job):
    likelihood = Likelihood(model)
    if likelihood.is_separated():
        if job["error"]:
            return Verdict(Outcome.DECLINED, job["error"]["code"])
        fault = _fault_of_a_limit(likelihood, job["result"])
        return Verdict(Outcome.WRONG, fault) if fault else Verdict(Outcome.RIGHT)
    peaks = likelihood.peaks()
    if not job["error"]:
        fault = next(_faults(likelihood, peaks, job["result"]), None)
        return Verdict(Outcome.WRONG, fault) if fault else Verdict(Outcome.RIGHT)
    value, theta = likelihood.maximise(peaks[0][1])
    if _is_isolated(likelihood, theta) and not _is_higher_far_away(likelihood, peaks, value):
        return Verdict(Outcome.WRONGLY_REFUSED, f"{job['error']['code']}, with a maximum of {value:.4f}")
    return Verdict(Outcome.DECLINED, job["error"]["code"])


def _fault_of_a_limit(likelihood, result):
    """Under separation exactly the slopes that some direction moves are null, and no start leads higher."""
    slopes = [one for one in result["parameters"] if one["name"].startswith(("b[", "b_cs["))]
    for place, slope in enumerate(slopes, likelihood.first_slope):
        if (slope["estimate"] is None) != likelihood.can_run_off(place):
            return f"the data are separated, and {slope['name']} is {slope['estimate']}"
    if (value := likelihood.peaks()[0][0]) > result["log_likelihood"] + HEIGHT_TOLERANCE:
        return f"the log-likelihood reaches {value:.4f}, above the limit's {result['log_likelihood']:.4f}"
    return None


def _is_isolated(likelihood, theta):
    """Whether theta is a maximum inside the model, whose standard errors are of a usable size."""
    if (likelihood.widths @ theta < 1e-4).any():
        return False
    values, axes = likelihood.information(theta)
    return values[0] > 1e-3 and ((axes @ likelihood(theta)[1]) ** 2 / values).sum() < 1e-6


def _is_higher_far_away(likelihood, peaks, value):
    """Whether the likelihood passes `value` as b_disc is led outwards step by step, from any peak."""
    if not likelihood.model.disc:
        return False
    origins = [*{round(height, 1): theta for height, theta in peaks}.values(), *likelihood.starts()]
    for theta, sign in itertools.product(origins, (1, -1)):
        before = theta
        for size in np.geomspace(0.5, 100, 24):
            # Each parameter goes on as it went, or all shrink so as to hold the fit at some value of z.
            growth = np.clip(np.abs(theta / before), 1e-3, 1e3) if before.all() else 1
            held = np.exp(np.clip((theta[-1] - sign * size) * np.quantile(likelihood.z, QUANTILES), -30, 30))
            starts = (np.r_[(theta * factor)[:-1], sign * size] for factor in (1, growth, *held))
            before, start = theta, max(starts, key=lambda start: likelihood(start)[0])
            reached, theta = likelihood.maximise(start, [-1], np.abs(start) if size > 1 else 1)
            if reached > value - HEIGHT_TOLERANCE / 10 and size > 5:
                return True
    return False


def _faults(likelihood, peaks, result):
    top, reported = result["log_likelihood"], result["parameters"]
    theta = likelihood.theta(np.array([parameter["estimate"] for parameter in reported]))
    if abs(likelihood(theta)[0] - top) > HEIGHT_TOLERANCE:
        yield f"the log-likelihood at the estimates is {likelihood(theta)[0]:.4f}, not {top:.4f}"
    if (likelihood.widths @ theta < 0).any():
        yield "the thresholds cross"
    if (best := max(peaks[0][0], likelihood.maximise(theta)[0])) > top + HEIGHT_TOLERANCE:
        yield f"the log-likelihood reaches {best:.4f}, above {top:.4f}"

    slopes = reported[len(likelihood.basis) :][: len(likelihood.x_scale)]
    yield from _faults_of_errors(likelihood, theta, slopes)
    others = list({round(value, 2): point for value, point in peaks if value < top - 0.01}.values())[:3]
    for j, (slope, scale) in enumerate(zip(slopes, likelihood.x_scale, strict=True)):
        at = likelihood.first_slope + j
        lower, upper = (slope[end] for end in ("lower", "upper"))
        for value, point in peaks:
            is_outside = (lower is not None and point[at] < lower * scale) or (
                upper is not None and point[at] > upper * scale
            )
            if is_outside and value > top - DROP + PROFILE_TOLERANCE:
                yield f"the interval of {slope['name']} leaves out a point only {top - value:.3f} down"
        if j == likelihood.model.seed % len(likelihood.x_scale):
            for end in (end for end in (lower, upper) if end is not None):
                fall = top - _profile(likelihood, [theta, *others], at, end * scale, top - DROP)
                # Only under concavity does a failure to reach the level show that no point does.
                is_too_wide = likelihood.is_concave and fall > DROP + PROFILE_TOLERANCE
                if fall < DROP - PROFILE_TOLERANCE or is_too_wide:
                    yield f"the profile of {slope['name']} is {fall:.3f} down at {end:.5g}, an interval's end"


def _faults_of_errors(likelihood, theta, slopes):
    """Differences of doubles are quick, but fail on a narrow peak, so mpmath settles any disagreement."""

    def faults(errors):
        errors = errors[likelihood.first_slope :][: len(slopes)] / likelihood.x_scale
        return [
            f"{slope['name']} has a standard error of {error:.5g}, not {slope['se']:.5g}"
            for slope, error in zip(slopes, errors, strict=True)
            if not abs(error / slope["se"] - 1) <= SE_TOLERANCE
        ]

    values, axes = likelihood.information(theta)
    rough = np.sqrt(np.abs(1 / values @ axes**2))
    return faults(rough) and faults(many_digits.standard_errors(likelihood, theta))


def _profile(likelihood, starts, at, slope, level):
    """The greatest log-likelihood with theta[at] = slope. If it is under `level`, shorter steps are tried."""

    def along(theta, steps):
        for value in theta[at] + (slope - theta[at]) * np.geomspace(1e-3, 1, steps + 1)[1:]:
            guesses = np.r_[theta[:at], value, theta[at + 1 :]], theta * value / (theta[at] or 1)
            start = max(guesses[: 1 + likelihood.is_concave], key=lambda guess: likelihood(guess)[0])
            best, theta = likelihood.maximise(start, [at], 1 + np.abs(start))
        return best

    best = max(along(start, 1) for start in starts)
    return best if best > level - PROFILE_TOLERANCE else max(best, along(starts[0], 15))
