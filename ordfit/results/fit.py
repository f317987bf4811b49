"""A fit as the worker makes it (`Fit`), and as everything after it reads it (`StoredFit`)."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import RLock
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints, chunks
from ordfit.inference.diagnostics.convergence import Summaries
from ordfit.inference.diagnostics.loo import PointwiseLoo
from ordfit.inference.ml.continuum import Continuum
from ordfit.inference.ml.limit import Limit
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.model.parameters import flatten
from ordfit.model.spec import Model
from ordfit.results.schema import Result
from ordfit.results.storage import fit_format
from ordfit.results.storage.design_format import decode_design
from ordfit.results.storage.fit_format import FitLayout
from ordfit.results.storage.model_format import decode_model, encode_model

Value = TypeVar("Value")
Read = Callable[[Sequence[str]], Mapping[str, bytes]]

# Parsed JSON takes about this many times the room of its text.
_JSON_GROWTH = 8
_PARTS_AT_ONCE = 32  # so that the bytes of many blocks are never held beside their arrays


class FitGone(LookupError):
    """A part of the fit is no longer stored: the job was deleted while it was being read."""


@dataclass(frozen=True)
class Fit:
    """The result, and all else that is stored with it. A maximum-likelihood estimate is one draw."""

    model: Model
    result: Result
    parameters: Parameters
    chains: int = 1
    covariance_root: Floats | None = None  # see `StoredFit.covariance_root`
    effect_roots: tuple[NDArray[np.floating], ...] = ()  # see `StoredFit.effect_roots`
    loadings: tuple[Floats, ...] = ()  # see `StoredFit.loadings`
    continuum: Continuum | None = None
    limit: Limit | None = None
    statistics: Mapping[str, Floats] = field(default_factory=dict)
    groups: tuple[Summaries, ...] = ()  # for each term; level by level, then coefficient by coefficient
    loo: PointwiseLoo | None = None
    cv: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    predictions: bytes | None = None  # JSON

    def parts(self) -> Iterator[tuple[str, bytes]]:
        """Every part but `design`, made one at a time so that large draws are never held twice."""
        return ((name, write()) for name, write in self.writers().items())

    def writers(self) -> dict[str, Callable[[], bytes]]:
        """For each part, the function that makes it."""
        matrix = flatten(self.model, self.parameters).T
        effects = [group.effects for group in self.parameters.groups]
        optional = self._optional_writers()
        layout = FitLayout(
            chains=self.chains,
            draws=len(self.parameters) // self.chains,
            parameters=len(matrix),
            parameters_per_block=max(1, fit_format.DRAWS_BLOCK_BYTES // matrix[0].nbytes),
            levels_per_block=tuple(map(_levels_per_block, effects)),
            levels_per_root_block=tuple(map(_levels_per_block, self.effect_roots)),
            optional=tuple(optional),
        )
        writers: dict[str, Callable[[], bytes]] = {
            "layout": lambda: layout.model_dump_json().encode(),
            "model": partial(encode_model, self.model),
            "result": lambda: self.result.model_dump_json().encode(),
            **optional,
            **_blocks("draws", matrix, layout.parameters_per_block),
        }
        for term, size in enumerate(layout.levels_per_block):
            writers |= _blocks(f"effects/{term}", effects[term], size)
        for term, size in enumerate(layout.levels_per_root_block):
            writers |= _blocks(f"effect_roots/{term}", self.effect_roots[term], size)
        for term, loadings in enumerate(self.loadings):
            writers[f"loadings/{term}"] = partial(fit_format.pack, loadings)
        for term, summaries in enumerate(self.groups):
            writers[f"groups/{term}"] = partial(fit_format.pack_named, vars(summaries))
        return writers

    def _optional_writers(self) -> dict[str, Callable[[], bytes]]:
        writers: dict[str, Callable[[], bytes]] = {}
        if self.statistics:
            writers["statistics"] = partial(fit_format.pack_named, self.statistics)
        if self.covariance_root is not None:
            writers["covariance_root"] = partial(fit_format.pack, self.covariance_root)
        for name, record in (("continuum", self.continuum), ("limit", self.limit), ("loo", self.loo)):
            if record is not None:
                writers[name] = partial(fit_format.pack_named, vars(record))
        if self.cv:
            writers["cv"] = partial(fit_format.pack_named, self.cv)
        if self.predictions is not None:
            writers["predictions"] = partial(bytes, self.predictions)
        return writers


def _levels_per_block(by_level: NDArray[Any]) -> int:
    return max(1, fit_format.EFFECTS_BLOCK_BYTES // by_level[0].nbytes)


def _blocks(prefix: str, array: NDArray[Any], size: int) -> dict[str, Callable[[], bytes]]:
    blocks = enumerate(chunks(len(array), values=size))
    return {f"{prefix}/{block}": partial(fit_format.pack, array[rows]) for block, rows in blocks}


class StoredFit:
    """Reads a fit's parts as they are first needed, and keeps them. Threads may share one.

    Every member may block on `read`. Arrays that it returns may be shared, and are then read-only.
    """

    def __init__(self, read: Read) -> None:
        self._read = read
        self._held: dict[str, Any] = {}
        self._sizes: dict[str, int] = {}
        # One lock for each kind of part, so that reading a large design holds up no prediction.
        self._locks: dict[str, RLock] = defaultdict(RLock)

    @classmethod
    def of(cls, fit: Fit, design: Design) -> Self:
        """A fit that is still in memory, read as it will be once stored."""
        writers = fit.writers()
        stored = cls(lambda names: {name: writers[name]() for name in names})
        stored._held.update(design=design, model=fit.model, result=fit.result)
        return stored

    @property
    def nbytes(self) -> int:
        """About how much memory it holds now. This grows as more is read, and never blocks."""
        return sum(self._sizes.copy().values())

    @property
    def layout(self) -> FitLayout:
        return self._part("layout", _parse_layout, _JSON_GROWTH)

    @property
    def model(self) -> Model:
        return self._part("model", decode_model, _JSON_GROWTH)

    @property
    def result(self) -> Result:
        return self._part("result", Result.model_validate_json, _JSON_GROWTH)

    @property
    def design(self) -> Design:
        """The fitted rows. This can be large: prefer `model` where it will do."""
        design = self._part("design", decode_design)
        matrices = design.cells.predictors.matrices  # made on reading, and may far outweigh what is stored
        self._sizes["design/matrices"] = sum(matrix.nbytes for matrix in matrices)
        return design

    @property
    def draws(self) -> Floats:
        """(draws, parameters), chain after chain, in the order of `parameter_names`."""
        with self._locks["draws"]:
            if "draws" not in self._held:
                count = -(-self.layout.parameters // self.layout.parameters_per_block)
                names = [f"draws/{block}" for block in range(count)]
                matrix = fit_format.frozen(np.concatenate(self._parts(names, fit_format.unpack, keep=False)))
                self._held["draws"], self._sizes["draws"] = matrix.T, matrix.nbytes
        return self._held["draws"]

    @property
    def covariance_root(self) -> Floats | None:
        """For maximum likelihood: L (parameters, free parameters), where L @ L.T is the covariance.

        It is in the user's units and in the order of `parameter_names`. The delta method's SE is the norm of
        gradient @ L, which keeps its digits where gradient @ covariance @ gradient would cancel them.
        """
        return self._optional("covariance_root", fit_format.unpack)

    @property
    def free_parameters(self) -> int:
        """Of maximum likelihood. A continuous response has more thresholds than the result lists."""
        root, continuum = self.covariance_root, self.continuum
        assert root is not None
        penalised = sum(len(curve.columns) for curve in self.model.smooths)  # which count only by their SD
        return root.shape[1] - penalised if continuum is None else len(continuum.estimate)

    @property
    def continuum(self) -> Continuum | None:
        """All the thresholds of a continuous response."""
        return self._optional("continuum", lambda data: Continuum(**fit_format.unpack_named(data)))

    @property
    def limit(self) -> Limit | None:
        """Under separation. `draws` is then a far point, which serves probabilities and is no estimate."""
        return self._optional("limit", lambda data: Limit(**fit_format.unpack_named(data)))

    @property
    def cv(self) -> Mapping[str, NDArray[Any]]:
        """The fields of `HeldOutScores`. Empty without cross-validation."""
        return self._optional("cv", fit_format.unpack_named) or {}

    @property
    def statistics(self) -> Mapping[str, Floats]:
        """The sampler's, each (chains, draws). Empty for maximum likelihood."""
        return self._optional("statistics", fit_format.unpack_named) or {}

    @property
    def loo(self) -> PointwiseLoo | None:
        """For one observation in each of the design's cells."""
        return self._optional("loo", lambda data: PointwiseLoo(**fit_format.unpack_named(data)))

    @property
    def predictions(self) -> bytes | None:
        """The answer to the request's `predict`, as JSON."""
        return self._optional("predictions", bytes)

    def group_summaries(self, term: int) -> Summaries:
        """Of one term's effects, in the order of `effect_names`."""
        return self._part(f"groups/{term}", lambda data: Summaries(**fit_format.unpack_named(data)))

    def effects(self, term: int, levels: Ints, *, keep: bool = True) -> NDArray[np.floating]:
        """(levels, coefficients, draws). Without `keep`, blocks that must be read are not held afterwards."""
        return self._by_level(f"effects/{term}", self.layout.levels_per_block[term], levels, keep)

    def effect_roots(self, term: int, levels: Ints, *, keep: bool = True) -> NDArray[np.floating]:
        """For maximum likelihood: the effects' rows of a root of their joint covariance with the parameters,
        (levels, coefficients, columns). The first columns go with those of `covariance_root`.
        """
        return self._by_level(f"effect_roots/{term}", self.layout.levels_per_root_block[term], levels, keep)

    def loadings(self, term: int) -> Floats:
        """For maximum likelihood: a root of one term's covariance, (coefficients, coefficients), and after it
        its derivative along each of the first columns of `covariance_root`. Along the rest it has none.
        """
        return self._part(f"loadings/{term}", fit_format.unpack)

    def _by_level(self, prefix: str, per_block: int, levels: Ints, keep: bool) -> NDArray[np.floating]:
        block_of, place = np.divmod(levels, per_block)
        order = np.argsort(block_of, kind="stable")
        needed, starts = np.unique(block_of[order], return_index=True)
        names = [f"{prefix}/{block}" for block in needed] or [f"{prefix}/0"]  # which gives the shape
        blocks = self._parts(names, fit_format.unpack, keep=keep)
        values = np.empty((len(levels), *blocks[0].shape[1:]), blocks[0].dtype)
        for block, rows in zip(blocks, np.split(order, starts[1:]), strict=False):
            values[rows] = block[place[rows]]
        return values

    def _optional(self, name: str, parse: Callable[[bytes], Value]) -> Value | None:
        return self._part(name, parse) if name in self.layout.optional else None

    def _part(self, name: str, parse: Callable[[bytes], Value], growth: int = 1) -> Value:
        return self._parts([name], parse, growth)[0]

    def _parts(
        self, names: Sequence[str], parse: Callable[[bytes], Value], growth: int = 1, keep: bool = True
    ) -> list[Value]:
        fresh: dict[str, Value] = {}
        if any(name not in self._held for name in names):
            with self._locks[names[0].partition("/")[0]]:
                for name, data in self._fetch([name for name in names if name not in self._held]):
                    fresh[name] = parse(data)
                    if keep:
                        self._held[name], self._sizes[name] = fresh[name], growth * len(data)
        return [fresh[name] if name in fresh else self._held[name] for name in names]

    def _fetch(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        for some in chunks(len(names), values=_PARTS_AT_ONCE):
            found = self._read(names[some])
            for name in names[some]:
                if name not in found:
                    raise FitGone(name)
                yield name, found[name]


def _parse_layout(data: bytes) -> FitLayout:
    layout = FitLayout.model_validate_json(data)
    if layout.format > fit_format.FORMAT:
        raise ValueError(f"This fit is stored in format {layout.format}, which needs a newer ordfit.")
    return layout
