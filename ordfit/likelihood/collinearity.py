"""Finds the columns that are linear combinations of a constant and earlier columns, in any units."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordfit.arrays import Floats, chunks

TOLERANCE = 1e-7  # the share of a column's norm that must be its own, as in R's `lm`
_CLEAR = 1e-4  # a share this large is certain from cross products, which square the rounding error
_ROUNDING = 8 * np.finfo(np.float64).eps  # the relative error of a few operations
_CHUNK_VALUES = 2**16  # so that a chunk stays in the cache,
_FEWEST_ROWS = 2048  # unless it is so wide that its products would be slow


class Columns:
    """Matrices side by side, each column centred and scaled as it is read, in chunks of rows."""

    def __init__(self, *blocks: Floats, center: bool = True, weights: Floats | None = None) -> None:
        self._blocks, self._weights = blocks, weights
        low = np.concatenate([block.min(axis=0) for block in blocks])
        high = np.concatenate([block.max(axis=0) for block in blocks])
        size = np.maximum(high, -low)
        means = (b.mean(axis=0) if weights is None else weights @ b / weights.sum() for b in blocks)
        self._mean = np.concatenate(list(means)) if center else np.zeros(len(low))
        width = high - low if center else size
        self._width = np.where(width > _ROUNDING * size, width, np.inf)  # a constant becomes zero
        # Stored far from zero, a column has lost digits: that much of it is noise.
        self._noise = _ROUNDING * size / self._width * np.sqrt(len(blocks[0])) / 4

    def dependencies(self) -> Iterator[list[int]]:
        """For each dependent column: the earlier columns that make it, then itself. A constant is alone."""
        if self._cholesky() is None:
            yield from dependencies(self.triangle(), self._noise)

    def residual_norms(self) -> Floats:
        """Of each column after its regression on all the others, in its own units; 0 for a constant."""
        factor = self._cholesky()
        lengths = np.linalg.norm(np.linalg.pinv(self.triangle() if factor is None else factor), axis=1)
        usable = np.isfinite(self._width) & (lengths > 0)
        return np.divide(self._width, lengths, out=np.zeros(len(lengths)), where=usable)

    def _cholesky(self) -> Floats | None:
        """`triangle` the quick way, from cross products; None unless the columns are clearly independent."""
        products = sum((chunk.T @ chunk for chunk in self._chunks()), np.zeros((len(self._mean),) * 2))
        try:
            factor = np.asarray(np.linalg.cholesky(products).T, float)
        except np.linalg.LinAlgError:
            return None
        norms = np.sqrt(np.diag(products))
        return factor if (np.diag(factor) > norms * (_CLEAR + (self._noise / norms).sum())).all() else None

    def triangle(self) -> Floats:
        """The R of a QR decomposition: a square matrix whose columns have the same lengths and angles."""
        r = np.zeros((len(self._mean),) * 2)
        for chunk in self._chunks():
            r = np.asarray(np.linalg.qr(np.vstack([r, chunk]), mode="r"))
        return r

    def _chunks(self) -> Iterator[Floats]:
        size = max(_CHUNK_VALUES // max(len(self._mean), 1), _FEWEST_ROWS)
        for rows in chunks(len(self._blocks[0]), values=size):
            chunk = np.vstack([block[rows].T for block in self._blocks]).T
            chunk -= self._mean
            chunk /= self._width
            if self._weights is not None:
                chunk *= np.sqrt(self._weights[rows, None])
            yield chunk


def dependencies(matrix: Floats, noise: Floats | Sequence[float]) -> Iterator[list[int]]:
    """Gram–Schmidt in the columns' order. `noise` is the norm of the error in each column."""
    size = matrix.shape[1]
    norms, errors = np.linalg.norm(matrix, axis=0), np.asarray(noise)
    basis, recipes = np.zeros((size, len(matrix))), np.zeros((size, size))  # basis = recipes @ matrix.T
    for j, column in enumerate(matrix.T):
        recipe = np.eye(1, size, j)[0]
        for _ in range(2):  # the second pass removes what rounding left (Giraud et al. 2005)
            overlap = basis[:j] @ column
            column, recipe = column - overlap @ basis[:j], recipe - overlap @ recipes[:j]
        own = np.linalg.norm(column)
        floor = TOLERANCE * norms[j] + np.abs(recipe) @ errors
        if own > floor:
            basis[j], recipes[j] = column / own, recipe / own
        else:
            yield [*np.flatnonzero(np.abs(recipe[:j]) * norms[:j] > 10 * floor).tolist(), j]
