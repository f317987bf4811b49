"""A user's names and labels in the room that a plot has for them.

Widths are in letters, as a terminal counts them: a Chinese, Japanese or Korean character is two letters wide.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wcwidth import wcswidth

from ordfit.abbreviations import IN_A_SENTENCE, abbreviations, cut
from ordfit.data.labels import spell
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit

LINE_BREAK = "\n"  # `printable` removes any of a user's own
_MOST_LINES = 3
_NOT_IN_XML = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_IDEOGRAPH = "\u3041-\u30ff\u3400-\u9fff"  # with kana. A line may break on either side of one
_STARTS_NO_LINE = "、。，．？！）」』”ーぁぃぅぇぉっゃゅょァィゥェォッャュョ"
_WORDS = re.compile(rf"[“（「『]?[{_IDEOGRAPH}][{_STARTS_NO_LINE},]* *|[^ _=:/{_IDEOGRAPH}-]*[ _=:/-]*")


class Headings(NamedTuple):
    labels: list[str]
    note: str = ""  # a sentence for the caption, where the labels have no room to name their column


def printable(text: str) -> str:
    """On one line, and without the characters that XML cannot hold."""
    return _NOT_IN_XML.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def letters(text: str) -> int:
    """The width of one line."""
    return len(text) if text.isascii() else wcswidth(printable(text))


def shorten(text: str) -> str:
    """For a text that stands alone. `fitted` keeps several distinct."""
    return printable(cut(text, IN_A_SENTENCE))


def fitted(texts: Sequence[str], width: int, lines: int = _MOST_LINES) -> list[str]:
    """Each on at most `lines` lines of `width` letters. Texts that differ stay different."""
    plain, room = [printable(text) for text in texts], width * lines
    has_wide = any(letters(text) > len(text) for text in plain)
    # Breaks between words leave the lines short, so the room is tried from the most downwards.
    for eighths in (8, 7, 6, 5, 4) if has_wide else (8, 7, 6):
        wrapped = [wrap(text, width) for text in abbreviations(plain, room * eighths // 8)]
        if all(len(each) <= lines for each in wrapped):
            return [LINE_BREAK.join(each) for each in wrapped]
    most = (width // 2 if has_wide else width) * lines
    return [LINE_BREAK.join(_pieces(text, width)) for text in abbreviations(plain, most)]


def side_by_side(texts: Sequence[str], width: int) -> list[str] | None:
    """Whole, on a few lines of `width` letters, if that breaks no word."""
    plain = [printable(text) for text in texts]
    if any(letters(word.rstrip()) > width for text in plain for word in _WORDS.findall(text)):
        return None
    wrapped = [wrap(text, width) for text in plain]
    return [LINE_BREAK.join(each) for each in wrapped] if max(map(len, wrapped)) <= _MOST_LINES else None


def headings(fit: StoredFit, name: str, values: Sequence[str], width: int) -> Headings:
    """`name = value` for each panel. Where room is short the name gets a line, or goes to the caption."""
    title = column_title(fit, name)
    if all(letters(f"{title} = {value}") <= width for value in values):
        return Headings([printable(f"{title} = {value}") for value in values])
    if letters(f"{title} =") <= width:
        return Headings([f"{title} ={LINE_BREAK}{value}" for value in fitted(values, width)])
    return Headings(fitted(values, width), f" The panels are the values of {column_name(fit, name)}.")


def with_count(label: str, count: int, width: int) -> str:
    """On the label's last line, if there is room."""
    words = f"(n = {count:,})"
    has_room = letters(f"{label.rpartition(LINE_BREAK)[2]} {words}") <= width
    return label + (" " if has_room else LINE_BREAK) + words


def column_titles(fit: StoredFit) -> dict[str, str]:
    """The variable labels that the data brought. One that several columns share gains the column's name."""
    titles = fit.design.table.titles()
    uses = Counter(titles.values())
    return {name: title if uses[title] == 1 else f"{title} ({name})" for name, title in titles.items()}


def column_title(fit: StoredFit, name: str) -> str:
    """For an axis, a legend or a heading: the column's variable label, or else its name."""
    return printable(column_titles(fit).get(name, name))


def column_name(fit: StoredFit, name: str) -> str:
    """For a sentence: its variable label in quotation marks, or else `formula_name`."""
    titles = column_titles(fit)
    if name not in titles:
        return formula_name(fit.model, name)
    return f"“{printable(abbreviations([titles[name], *titles.values()], IN_A_SENTENCE)[0])}”"


def formula_name(model: Model, name: str) -> str:
    """A column's name, which differs from that of every other column of the model."""
    names = [name, model.response, *(variable.name for variable in model.variables)]
    return printable(abbreviations(names, IN_A_SENTENCE)[0])


def category_names(fit: StoredFit) -> list[str]:
    """A scale of numbers with only its ends labelled has those labels beside their numbers."""
    model, table = fit.model, fit.design.table
    labelled = dict(table[model.response].value_labels) if model.response in table.names else {}
    return [f"{spell(each)} {labelled.get(each, '')}".rstrip() for each in model.categories]


def longest_line(labels: Sequence[str]) -> int:
    return max(letters(line) for label in labels for line in label.split(LINE_BREAK))


def line_count(labels: Sequence[str]) -> int:
    return 1 + max(label.count(LINE_BREAK) for label in labels)


def wrap(text: str, width: int) -> list[str]:
    """Unlike `textwrap`, also after the underscores and signs that divide the names of columns."""
    lines = [""]
    for word in _WORDS.findall(text):
        for piece in _pieces(word, width):
            if letters((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def _pieces(text: str, width: int) -> Iterator[str]:
    piece = ""
    for character in text:
        if piece and letters(piece + character) > width:
            yield piece
            piece = ""
        piece += character
    yield piece
