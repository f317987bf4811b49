"""Tables of measurements: printed as they grow, and written into the manual."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"

Cell = str | float | None


@dataclass
class Table:
    name: str  # of its place in docs/speed.md
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, *cells: Cell) -> None:
        """A row, whose last cells may be left out."""
        self.rows.append((*cells, *[None] * (len(self.columns) - len(cells))))
        shown = (
            f"{column}: {_text(cell)}" for column, cell in zip(self.columns, cells, strict=False) if cell
        )
        print(f"[{self.name}]", "; ".join(shown), flush=True)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """If the block fails or is given up, its row says so and the run goes on."""
        try:
            yield
        except TimeoutError as error:
            self.add(name, str(error))
        except Exception:
            traceback.print_exc()
            self.failures.append(name)
            self.add(name, "failed")

    def markdown(self) -> str:
        """Without the columns that no row fills."""
        filled = [j for j in range(len(self.columns)) if any(_text(row[j]) for row in self.rows)]
        rows = [self.columns, ["---"] * len(self.columns), *self.rows]
        lines = [f"| {' | '.join(_text(row[j]) for j in filled)} |" for row in rows]
        return "\n".join([*lines, "", *self.notes])

    def write(self) -> None:
        page = DOCS / "speed.md"
        start, end = f"<!-- {self.name} -->", f"<!-- end of {self.name} -->"
        text = "\n".join([start, self.markdown(), end])
        page.write_text(re.sub(f"{start}.*?{end}", lambda _: text, page.read_text(), flags=re.DOTALL))


def _text(cell: Cell) -> str:
    return cell.replace("|", r"\|") if isinstance(cell, str) else figure(cell)


def figure(value: float | None) -> str:
    """To three significant digits."""
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def remarked(text: str, remarks: dict[str, bool]) -> str:
    """The text, and in brackets those of the remarks that hold."""
    holding = ", ".join(remark for remark, holds in remarks.items() if holds)
    return f"{text} ({holding})" if holding else text


def times(ratio: float) -> str:
    return f"**{figure(ratio)}×**"


def against(target: float | None, ratio: float | None) -> str:
    """The cell of a target, which is the least ratio that is wanted."""
    if target is None:
        return ""
    return remarked(f"{target:g}×", {"missed": ratio is not None and ratio < target})
