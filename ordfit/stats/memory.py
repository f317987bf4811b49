"""Keeping chunked array code from paying for the same pages again and again."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back to the kernel unless it has seen a larger block freed.

    Work in chunks then spends over half its time faulting those pages in again. The block is never touched.
    """
    np.empty(24 * 2**20, np.uint8)
