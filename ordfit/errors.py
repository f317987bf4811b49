"""The two ways in which a caller's model can go wrong: before it is queued, and while it is fitted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """One thing wrong with a request: where it is, as a JSON pointer, and what to do about it."""

    pointer: str
    detail: str


class InvalidInput(Exception):
    """The request cannot be served as it stands. Over HTTP this is a 422."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return " ".join(fault.detail for fault in self.faults)


class FitError(Exception):
    """The model and data admit no answer, so another attempt would fail in the same way."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
