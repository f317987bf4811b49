"""Reads a hypothesis into steps of arithmetic. The grammar is closed: no text is ever run as code."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, islice
from math import inf
from typing import Literal

import numpy as np
from lark import Lark, Token, Tree, UnexpectedToken
from scipy import special

from ordfit.analysis.significance import difference
from ordfit.arrays import Floats
from ordfit.data.request_table import LARGEST
from ordfit.errors import Fault, InvalidInput, Position
from ordfit.limits import Limits
from ordfit.model.formula.grammar import unquote
from ordfit.results.export.selection import NAMES_TO_SUGGEST
from ordfit.wording import joined, listing, quote, suggestion

Relation = Literal["=", "<", ">"]

FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "logit": special.logit,
    "inv_logit": special.expit,
}
_UNARY = FUNCTIONS | {"+": np.positive, "-": np.negative}
_BINARY: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": lambda left, right: difference(left, -right),
    "-": difference,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "**": np.power,
}
_RELATIONS: dict[str, Relation] = {"=": "=", "==": "=", "<": "<", "<=": "<", ">": ">", ">=": ">"}

# Which text is a name depends on the fit, so `_tokens` does the lexing.
_GRAMMAR = """
start: sum RELATION sum
?sum: product | sum SIGN product -> binary
?product: signed | product TIMES signed -> binary
?signed: power | SIGN signed -> unary
?power: atom | atom POWER signed -> binary
?atom: NUMBER | NAME | _OPEN sum _CLOSE | FUNCTION _OPEN sum _CLOSE -> unary
%declare RELATION SIGN TIMES POWER NUMBER NAME FUNCTION _OPEN _CLOSE
"""
_TOKEN = re.compile(
    r"""(?P<NUMBER>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<RELATION>[<>=]=?) | (?P<SIGN>[+-]) | (?P<POWER>\^|\*\*) | (?P<TIMES>[*/])
      | (?P<_OPEN>\() | (?P<_CLOSE>\)) | (?P<QUOTED>`(?:[^`\\]|\\.)+`)
      | (?P<NAME>\w+\[) | (?P<WORD>[\w.]+) | (?P<SPACE>\s+) | (?P<OTHER>.)""",
    re.VERBOSE | re.DOTALL,
)
_EXAMPLE = "Write two sides with =, < or > between them, as in b[a] = b[b] or exp(b[a]) > 1.2."


@dataclass(frozen=True)
class Step:
    """Pushes a number or a parameter on a stack, or replaces the top of the stack by a function of it."""

    kind: Literal["number", "name", "unary", "binary"]
    text: str


@dataclass(frozen=True)
class Hypothesis:
    text: str
    relation: Relation
    steps: tuple[Step, ...]  # of the left side minus the right, in postfix order

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of its parameters, each once."""
        return tuple(dict.fromkeys(step.text for step in self.steps if step.kind == "name"))

    @property
    def is_linear(self) -> bool:
        """In its parameters, as it is written."""
        degrees: list[float] = []  # as a polynomial
        for step in self.steps:
            if step.kind in ("number", "name"):
                degrees.append(step.kind == "name")
            elif step.kind == "binary":
                right, left = degrees.pop(), degrees.pop()
                known = {"+": max(left, right), "-": max(left, right), "*": left + right}
                known["/"] = inf if right else left
                degrees.append(known.get(step.text, inf if left or right else 0))
            elif step.text in FUNCTIONS and degrees[-1]:
                degrees[-1] = inf
        return degrees[0] <= 1

    @np.errstate(all="ignore")
    def difference(self, values: Mapping[str, Floats] | Mapping[str, float]) -> Floats:
        """The left side minus the right, (draws,), from each parameter's draws or its one value."""
        stack: list[Floats] = []
        for step in self.steps:
            if step.kind == "binary":
                right, left = stack.pop(), stack.pop()
                stack.append(_BINARY[step.text](left, right))
            elif step.kind == "unary":
                stack.append(_UNARY[step.text](stack.pop()))
            else:
                value = values[step.text] if step.kind == "name" else float(step.text)
                stack.append(np.asarray(value, np.float64))
        return stack[0]


def parse_hypothesis(text: str, names: Collection[str], pointer: str, limits: Limits) -> Hypothesis:
    """`names` are those of the fit's parameters."""
    limits.check("formula_length", len(text), pointer, "The hypothesis has {} characters")
    parser, tokens = _parser().parse_interactive(), list(_tokens(text, names, pointer))
    try:
        for token in tokens:
            parser.feed_token(token)
        left, relation, right = parser.feed_token(Token("$END", "")).children
    except UnexpectedToken as error:
        raise _refusal(text, tokens, error.token, pointer) from None
    steps = (*_postfix(left), *_postfix(right), Step("binary", "-"))
    heights = accumulate({"binary": -1, "unary": 0}.get(step.kind, 1) for step in steps)
    limits.check("formula_depth", max(heights), pointer, "The hypothesis nests {} deep")
    hypothesis = Hypothesis(text, _RELATIONS[relation], steps)
    if not hypothesis.names:
        raise InvalidInput(Fault(pointer, f"This hypothesis names no parameter. {_EXAMPLE}"))
    return hypothesis


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


def _tokens(text: str, names: Collection[str], pointer: str) -> Iterator[Token]:
    """A name may hold brackets, signs or anything else, so the longest that the fit has is taken."""
    start, lengths = 0, sorted(set(map(len, names)), reverse=True)
    while match := _TOKEN.match(text, start):
        kind, value, end = str(match.lastgroup), match.group(), match.end()
        position = Position(pointer, start + 1)
        if kind == "NAME":
            closed = (text[start : start + n] for n in lengths if text.startswith("]", start + n - 1))
            value = next((name for name in closed if name in names), "") or _bracketed(text[start:])
            end = start + len(value)
        elif kind == "QUOTED":
            kind, value = "NAME", unquote(Token(kind, value))
        elif kind == "WORD":
            kind = "FUNCTION" if value in FUNCTIONS or text[end:].lstrip().startswith("(") else "NAME"
        if problem := _problem(kind, value, names):
            raise position.refusal(problem)
        if kind != "SPACE":
            yield Token(kind, value, start, end_pos=end)
        start = end


def _bracketed(text: str) -> str:
    """Up to the bracket that closes the first, or else all of it."""
    depths = accumulate((character == "[") - (character == "]") for character in text)
    ends = (index + 1 for index, depth in enumerate(depths) if depth == 0 and text[index] == "]")
    return text[: next(ends, len(text))]


def _problem(kind: str, value: str, names: Collection[str]) -> str | None:
    if kind == "NAME" and value not in names:
        some = list(islice(names, NAMES_TO_SUGGEST))
        near = suggestion(value if "[" in value else f"b[{value}]", some)
        slopes_first = sorted(some, key=lambda name: not name.startswith("b"))
        advice = near or f" It has {listing(slopes_first)}."
        return f"this fit has no parameter {quote(value)}.{advice}"
    if kind == "FUNCTION" and value not in FUNCTIONS:
        return f"there is no function {quote(value)}. The functions are {joined(list(FUNCTIONS))}."
    if kind == "NUMBER" and float(value) > LARGEST:
        return "this number is beyond ±1e100."
    if kind == "OTHER":
        return f"{quote(value)} is not expected here. The arithmetic is + - * / and ^. {_EXAMPLE}"
    return None


def _refusal(text: str, tokens: list[Token], found: Token, pointer: str) -> InvalidInput:
    kinds = [token.type for token in tokens]
    is_open = kinds.count("_OPEN") > kinds.count("_CLOSE")
    advice = "Close the parenthesis." if is_open else _EXAMPLE
    if found.type == "$END":
        return Position(pointer, len(text) + 1).refusal(f"the text ends too early. {advice}")
    if found.type == "RELATION" and kinds.count("RELATION") > 1:
        advice = "A hypothesis has one of =, < and >. List several, with `joint` to test them together."
    elif found.type in ("NAME", "NUMBER", "FUNCTION", "_OPEN"):
        advice = "An operator is missing before it: multiply with *."
    position = Position(pointer, (found.start_pos or 0) + 1)
    return position.refusal(f"{quote(str(found))} is not expected here. {advice}")


def _postfix(side: Tree[Token] | Token) -> list[Step]:
    """Without recursion, since a long sum is a deep tree."""
    steps, pending = [], [side]
    while pending:
        node = pending.pop()
        if isinstance(node, Token):
            steps.append(Step("name" if node.type == "NAME" else "number", str(node)))
        else:
            *before, operator, last = node.children
            steps.append(Step("binary" if before else "unary", str(operator)))
            pending += [*before, last]
    return steps[::-1]
