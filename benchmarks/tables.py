"""Tables of measurements: printed as they grow, and written into the manual."""

import re
from dataclasses import dataclass, field
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


@dataclass
class Table:
    name: str  # of its place in docs/speed.md
    columns: tuple[str, ...]
    rows: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.add(*self.columns)
        self.add(*["---"] * len(self.columns))

    def add(self, *cells: str | float | None) -> None:
        texts = [cell.replace("|", r"\|") if isinstance(cell, str) else figure(cell) for cell in cells]
        self.rows.append(f"| {' | '.join(texts)} |")
        print(self.rows[-1], flush=True)

    def note(self, text: str) -> None:
        self.notes.append(text)
        print(text, flush=True)

    def write(self) -> None:
        page = DOCS / "speed.md"
        start, end = f"<!-- {self.name} -->", f"<!-- end of {self.name} -->"
        text = "\n".join([start, *self.rows, "", *self.notes, end])
        page.write_text(re.sub(f"{start}.*?{end}", lambda _: text, page.read_text(), flags=re.DOTALL))


def figure(value: float | None) -> str:
    """To three significant digits."""
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"
