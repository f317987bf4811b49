"""Gathers a request's faults, so that one answer lists them all."""

from collections.abc import Iterator
from contextlib import contextmanager

from ordfit.errors import Fault, InvalidInput

MOST = 50


class Faults:
    def __init__(self) -> None:
        self._found: dict[Fault, None] = {}

    def add(self, pointer: str, detail: str) -> None:
        self._found[Fault(pointer, detail)] = None
        if len(self._found) >= MOST:
            self.stop()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note what the block refuses, and go on."""
        try:
            yield
        except InvalidInput as error:
            for fault in error.faults:
                self.add(fault.pointer, fault.detail)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """End the block with every fault so far, its own included, if there is any."""
        with self.gathering():
            yield
        self.stop()

    def stop(self) -> None:
        if self._found:
            raise InvalidInput(*self._found)
