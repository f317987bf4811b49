"""What every family provides.

A row's *distance* from threshold k is uₖ = d(τₖ − ηₖ). In every family G(uₖ) is the probability of the lower
side of that threshold, where G is `Family.link`. The families differ in what the two sides are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families.links import LINKS, Link
from ordfit.families.structure import LinkName

FAR = 1e150  # a distance as good as infinite, yet 0 × it is 0
UNDERFLOWS_BELOW = 1e-290  # a smaller probability has begun to lose digits

Odds = Callable[[int], Floats]
"""Takes k, and gives the odds of the lower side of that threshold. Later answers may be made from the first,
so that may be overwritten only after the last call; the others at once."""


@dataclass(frozen=True)
class Wording:
    """How results speak of a family. `{y}` is the response, and `{below}` and `{above}` two categories."""

    title: str
    equation: str  # in `{falling}`, the threshold less η, or `{rising}`, its negative
    lower: str  # the event on the lower side of one threshold
    upper: str
    upper_of_any: str
    ratio: str  # the probability on the `conditional` scale
    ratio_in_words: str


@dataclass(frozen=True)
class RowDerivatives:
    """The log-likelihood of each row, and its derivatives by the distances.

    A row's information (its negative Hessian) is never held as a matrix: it is `diagonal`, and for
    thresholds j < k it is `coupling[0][j] * coupling[1][k]`.
    """

    value: Floats  # (draws, rows)
    score: Floats  # (thresholds, draws, rows), as are the others
    diagonal: Floats
    coupling: tuple[Floats, Floats] | None

    def information_times(self, vector: Floats) -> Floats:
        """Each row's information times its `vector`, both (thresholds, draws, rows)."""
        product = self.diagonal * vector
        if self.coupling is not None:
            earlier, later = self.coupling
            product[1:] += later[1:] * running_sum((earlier * vector)[:-1])
            product[:-1] += earlier[:-1] * running_sum((later * vector)[:0:-1])[::-1]
        return product


class Family(ABC):
    """A family with its link and its number of categories."""

    wording: ClassVar[Wording]
    stan_code: ClassVar[int]  # as in likelihood.stan; families that share one differ only in their link
    has_ordered_thresholds: ClassVar[bool] = False  # they cut one latent variable
    is_sequential: ClassVar[bool] = False  # a threshold sets one category against all the higher ones
    is_mirrored: ClassVar[bool] = False  # its definition gives the upper side's probability, as F(−u)

    def __init__(self, link: LinkName, categories: int) -> None:
        self.link: Link = LINKS[link].mirror if self.is_mirrored else LINKS[link]
        self.categories = categories

    @property
    def is_log_concave(self) -> bool:
        """In the distances. It is where the link's density is (Pratt 1981)."""
        return self.link.is_log_concave

    @property
    def steepness(self) -> float:
        """How many times faster than the link itself a category's probability can change with η."""
        return 1.0

    def thresholds_needed(self, lowest: int, highest: int) -> slice:
        """Those on which the likelihood of categories `lowest` to `highest` depends."""
        return slice(0, self.categories - 1)

    def derivatives(self, u: Floats, y: Ints) -> RowDerivatives:
        """Exact far into the tails. `u` is (thresholds, draws, rows) over `thresholds_needed`, and `y`
        (rows,) counts from the first of them.
        """
        with np.errstate(all="ignore"):
            found = self._derivatives(u, y)
        np.fmax(found.value, -np.inf, out=found.value)  # NaN comes of crossed thresholds, or of ∞ − ∞
        return found

    def scores(self, u: Floats, y: Ints) -> tuple[Floats, Floats]:
        """The `value` and `score` of `derivatives`, which a family may have a faster way to."""
        found = self.derivatives(u, y)
        return found.value, found.score

    def probabilities(self, u: Floats) -> Floats:
        """(categories, ...) from the distances (categories − 1, ...). Ordered thresholds must not cross.

        It is 10 to 40 times faster than `derivatives` at every category, which alone is exact in the tails.
        """
        flat = u.reshape(len(u), -1)
        shares = np.empty((len(u) + 1, flat.shape[1]))
        with np.errstate(all="ignore"):
            self._probabilities(flat, shares)
        return shares.reshape(len(shares), *u.shape[1:])

    def sides(self, amounts: Floats) -> tuple[Floats, Floats]:
        """From the categories' counts or probabilities (categories, ...), those on each side of each
        threshold, (categories − 1, ...).
        """
        return self.conditional_sides(amounts)

    def conditional_sides(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Likewise for the `conditional` scale: a category, and those that it is set against."""
        return amounts[:-1].copy(), running_sum(amounts[:0:-1].copy())[::-1]

    def log_conditional_upper(self, u: Floats) -> Floats:
        """The log probability of the upper one of `conditional_sides`, exact where both underflow."""
        return self.link.log_survival(u)

    @abstractmethod
    def likelihood(self, odds: Odds, y: int, out: Floats) -> None:
        """Writes the probability of category y alone, exact above `UNDERFLOWS_BELOW`, or NaN.

        Under the logit link, LOO takes 2 to 3 times as long
        by way of `probabilities` with five categories, and 3 to 6 times with eleven.
        """

    @abstractmethod
    def _derivatives(self, u: Floats, y: Ints) -> RowDerivatives: ...

    @abstractmethod
    def _probabilities(self, u: Floats, out: Floats) -> None:
        """(categories − 1, entries) to (categories, entries)."""


def running_sum(terms: Floats) -> Floats:
    """`cumsum` along the first axis, in place. NumPy's own walks that axis innermost, which is far slower."""
    for k in range(1, len(terms)):
        terms[k] += terms[k - 1]
    return terms
