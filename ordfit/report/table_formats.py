"""The table of estimates as Markdown, LaTeX, HTML or CSV. In each, a user's text stays text."""

import re

from ordfit.plots.labels import letters
from ordfit.report.estimates_table import (
    EstimatesTable,
    PaperFormat,
    TableOptions,
    estimates_frame,
    estimates_table,
)
from ordfit.report.rendering import render
from ordfit.results.export.tabular import write_table
from ordfit.results.fit import StoredFit

MEDIA_TYPES: dict[PaperFormat, str] = {
    "markdown": "text/markdown",
    "latex": "text/x-tex",
    "html": "text/html",
    "csv": "text/csv",
}

# What CommonMark, GitHub or Pandoc would read as markup, mathematics, a citation or a bare link.
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]{}|~^$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
_MARKDOWN_ENTITIES = re.compile(r"&(?=#?\w+;)|<(?![\d ])")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after \\ or a rule, these would be its options
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", '"': "''"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"−": "$-$", "×": r"$\times$", "∞": r"$\infty$", "≤": r"$\leq$", "≥": r"$\geq$", "\ufffd": "?"}
    | {"–": "--", "“": "``", "”": "''", "…": r"\dots{}"}
    | {"≈": r"$\approx$", "≠": r"$\neq$", "≦": r"$\leq$", "≧": r"$\geq$", "′": "$'$"}
    | {sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
# A Greek letter that stands alone is a symbol, as in TNF-α or μg, and pdfLaTeX has those only in mathematics.
_GREEK_NAMES = (
    "α alpha β beta γ gamma δ delta ε varepsilon ζ zeta η eta θ theta ι iota κ kappa λ lambda μ mu ν nu ξ xi "
    "π pi ρ rho σ sigma τ tau υ upsilon φ varphi χ chi ψ psi ω omega "
    "Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Φ Phi Ψ Psi Ω Omega"
)
_GREEK = dict(re.findall(r"(\w) (\w+)", _GREEK_NAMES))
_GREEK_WORDS = re.compile(r"[\u0370-\u03ff]+")
_LATEX_LIGATURES = re.compile(r"(?<=-)(?=-)")
_LONGEST_UNWRAPPED = 18  # letters of a label, beyond which LaTeX must wrap it
_LABEL_SHARES = {4: 0.5, 5: 0.33, 6: 0.23}  # of the line, by the number of columns
_LINES_ON_PAGE = 36


def estimates_file(fit: StoredFit, options: TableOptions) -> bytes:
    if options.format == "csv":
        return write_table(estimates_frame(fit, options), "csv")
    write = {"markdown": _markdown, "latex": _latex, "html": _html}[options.format]
    return write(estimates_table(fit, options)).encode()


def _markdown(table: EstimatesTable) -> str:
    """A pipe table, padded so that it also reads as plain text."""
    rows = [[*map(_for_markdown, table.headings)]]
    for line in table.lines:
        label = _for_markdown(line.label.strip())
        rows.append([f"**{label}**" if line.is_heading else label, *map(_for_markdown, line.cells)])
    widths = [max(3, *map(letters, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [":" + "-" * (widths[0] - 1), *("-" * (width - 1) + ":" for width in widths[1:])])

    def padded(row: list[str]) -> str:
        first, *rest = (
            (cell, " " * (width - letters(cell))) for cell, width in zip(row, widths, strict=True)
        )
        return f"| {' | '.join([first[0] + first[1], *(space + cell for cell, space in rest)])} |"

    title = f"**{_for_markdown(table.title.strip())}**" if table.title.strip() else ""
    parts = title, "\n".join(map(padded, rows)), _for_markdown(" ".join(table.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _for_markdown(text: str) -> str:
    text = _MARKDOWN_ENTITIES.sub(lambda found: {"&": "&amp;", "<": "&lt;"}[found[0]], text)
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", text)


def _latex(table: EstimatesTable) -> str:
    """A float, or a longtable where one page would not hold it."""
    count, is_long = len(table.headings), len(table.lines) > _LINES_ON_PAGE
    beside_cells = [line.label for line in table.lines if any(line.cells)]
    wraps = max(map(letters, beside_cells), default=0) > _LONGEST_UNWRAPPED
    first = rf"p{{{_LABEL_SHARES[count]}\linewidth}}" if wraps else "l"
    start = r"\raggedright\hangindent=1em " if wraps else ""
    body = []
    for line in table.lines:
        label = _for_latex(line.label)
        if line.is_heading and not any(line.cells):
            span = r"p{0.9\linewidth}" if letters(line.label) > 3 * _LONGEST_UNWRAPPED else "l"
            body.append(rf"\multicolumn{{{count}}}{{@{{}}{span}@{{}}}}{{\textbf{{{label}}}}} \\")
        else:
            label = rf"\textbf{{{label}}}" if line.is_heading else rf"\mbox{{\quad}}{label}"
            body.append(" & ".join([start + label, *map(_for_latex, line.cells)]) + r" \\")
    columns = f"{{@{{}}{first}{'r' * (count - 1)}@{{}}}}"
    head = [r"\toprule", " & ".join(map(_for_latex, table.headings)) + r" \\", r"\midrule"]
    caption = [rf"\caption{{{_for_latex(table.title)}}}"] if table.title else []
    size = r"\small\setlength{\tabcolsep}{4pt}"
    notes = (
        rf"\par\smallskip\noindent\parbox{{\linewidth}}{{\footnotesize {_for_latex(' '.join(table.notes))}}}"
    )
    if is_long:
        top = [*(each + r" \\" for each in caption), *head, r"\endfirsthead", *head, r"\endhead"]
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            r"\begingroup",
            size,
            rf"\begin{{longtable}}{columns}",
        ]
        lines += [*top, *body, r"\bottomrule", r"\end{longtable}", notes, r"\endgroup"]
    else:
        lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}[htbp]", r"\centering", *caption, size]
        lines += [rf"\begin{{tabular}}{columns}", *head, *body, r"\bottomrule", r"\end{tabular}", notes]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def _for_latex(text: str) -> str:
    text = "{}".join(piece.translate(_LATEX) for piece in _LATEX_LIGATURES.split(text))
    return _GREEK_WORDS.sub(lambda word: rf"$\{_GREEK[word[0]]}$" if word[0] in _GREEK else word[0], text)


def _html(table: EstimatesTable) -> str:
    return render("table.html", table=table)
