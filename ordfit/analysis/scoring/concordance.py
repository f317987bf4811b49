"""Harrell's concordance of predictions with responses, for weighted observations."""

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.collapse import rank_rows, representatives


def concordance(predicted: Floats, observed: Floats, weights: Floats, stratum: Ints) -> float:
    """Of the pairs within a stratum whose responses differ, the share in the right order. A tie counts half.

    Two responses' ranks first differ at exactly one bit, so a sort for each bit meets every pair once.
    """
    rank, ranks = rank_rows([observed], len(observed))
    place, _ = rank_rows([predicted], len(predicted))
    concordant = pairs = 0.0
    for bit in range((ranks - 1).bit_length()):
        block, _ = rank_rows([stratum, rank >> (bit + 1)], len(rank))
        tie, ties = rank_rows([block, place], len(rank))
        is_higher = (rank >> bit) & 1
        lower, higher = (np.bincount(tie, weights * (is_higher == side), ties) for side in (0, 1))
        block_of_tie = block[representatives(tie, ties)]
        in_block = np.bincount(block_of_tie, lower)
        earlier = np.cumsum(lower) - lower - (np.cumsum(in_block) - in_block)[block_of_tie]
        concordant += float(higher @ (earlier + lower / 2))
        pairs += float(higher @ in_block[block_of_tie])
    return concordant / pairs if pairs else np.nan
