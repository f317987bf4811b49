"""The syntax of formulas and priors, and what to say when a text does not follow it."""

import re
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from ordfit.errors import Position
from ordfit.wording import quote

Node = Tree[Token]

# A name holds letters of any script with their marks, digits, "_" and ".", but no punctuation or symbol.
_LETTER = r"A-Za-z_\u00aa\u00b5\u00ba\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u1fff\u2c00-\u2fff\u3005-\ud7ff"
_GRAMMAR = rf"""
formula: left "~" sum
left: sum (BAR sum)?
terms: "~"? sum
prior: NAME ("(" (signed ("," signed)*)? ")")?

sum: SIGN? product (SIGN (product | signed_product))*
?product: interaction ((STAR | SLASH) (interaction | unary))*
?interaction: power (":" power)*
?power: atom (CARET (power | unary))?
signed_product: SIGN product -> unary
unary: SIGN power
dot: DOT
?atom: column | number | dot | call | parentheses | group
column: NAME | QUOTED
number: NUMBER
call: NAME "(" argument ("," argument)* ")"
argument: (NAME "=")? (sum | text)
text: TEXT
parentheses: OPEN sum ")"
group: OPEN sum BAR nesting ")"
nesting: interaction ("/" interaction)*
signed: SIGN? NUMBER

OPEN: "("
SIGN: "+" | "-"
STAR: "*"
SLASH: "/"
CARET: "^" | "**"
DOT: "."
BAR: "||" | "|"
NAME: /\.*[{_LETTER}][{_LETTER}0-9.]*/
QUOTED: /`(?:[^`\\]|\\[\s\S])+`/
TEXT: /"[^"]*"|'[^']*'/
NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?/
%ignore /\s+/
"""

BACKTICKS = "Put a column name with spaces or signs in backticks, as in `pain score`."
BOTH_SIDES = "A term must stand on each side of it."
_COMPARISON = "A formula makes no comparisons. Compute that as a column of the data."
_HINTS = {
    "%": "Write a %in% b as b:a. The arithmetic of I() is + - * / and ^.",
    ",": "Only a function's arguments are parted by commas. Join terms with +, and give options as fields.",
    **dict.fromkeys("<>!&", _COMPARISON),
    "|": "A group term stands in parentheses and has one bar, as in (1 + x | g).",
    "~": "A formula has one `~`, with the response on its left. `disc` takes only terms, such as a + b.",
    "=": "Only a function's arguments have names, as in ns(x, df = 4).",
    "$": "Name the column alone.",
    "`": "Close the backticks around a name that is not empty.",
    '"': BACKTICKS,
    "'": BACKTICKS,
    ")": "A term is missing before it, or it has no opening parenthesis.",
    **dict.fromkeys("+-*/:^", BOTH_SIDES),
}
_PRIOR_HINT = "Write a distribution with numbers as its arguments, such as normal(0, 1.5)."


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start=["formula", "terms", "prior"], parser="lalr", lexer="basic")


def parse(text: str, start: str, pointer: str) -> Node:
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            index, found = len(text), ""
        else:
            index = error.pos_in_stream or 0
            found = str(error.token) if isinstance(error, UnexpectedToken) else text[index]
        problem = f"{quote(found)} is not expected here." if found else "the text ends too early."
        hint = _PRIOR_HINT if start == "prior" else _hint(text[:index], found, start)
        raise Position(pointer, index + 1).refusal(f"{problem} {hint}") from None


def children(node: Node) -> list[Node]:
    return [child for child in node.children if not isinstance(child, Token)]


def sole(node: Node) -> Node:
    """What a sum of one item holds; any other node as it is."""
    return children(node)[0] if node.data == "sum" and len(node.children) == 1 else node


def start_of(node: Node | Token) -> int:
    """Where a node starts, counting characters from one."""
    while isinstance(node, Tree):
        node = node.children[0]
    return (node.start_pos or 0) + 1


def unquote(token: Token) -> str:
    return re.sub(r"\\([`\\])", r"\1", token[1:-1]) if token.type == "QUOTED" else str(token)


def _hint(before: str, found: str, start: str) -> str:
    if start == "formula" and "~" not in before and found in ("", "~", "=", "|"):
        if found == "|":
            return "The response takes one bar, as in y | weights(n)."
        return "Write the response, then `~`, then the predictors, as in y ~ a + b, or y ~ 1 for none."
    if not found:
        return "Close the parenthesis." if before.count("(") > before.count(")") else "A term is missing."
    if found in ("+", "*") and re.search(r"\|[^|()]*[^\s|():/]\s*$", before):
        return "Give each grouping its own term, as in (1 | g) + (1 | h), or nest them, as in (1 | g/h)."
    if found == ":" and before.endswith(":"):
        return "Leave out the package's name: write ns(x, 4), not splines::ns(x, 4)."
    if found == "L" and before[-1:].isdigit():
        return "Write a whole number without R's L."
    if found == "=" and re.search(r"\bI\([^()]*$", before):
        return _COMPARISON
    return _HINTS.get(found[0], f"Join terms with +, * or :. {BACKTICKS}")
