"""The left side of a formula: the response, where its counts are, and what its thresholds differ by."""

from dataclasses import dataclass

from lark import Token

from ordfit.errors import Position
from ordfit.model.formula.grammar import Node, children, sole, start_of, unquote

_AS_LEVELS = ("factor", "ordered", "as.factor", "as.ordered", "C")  # which every response is
_ADDITIONS = (
    "only counts and the thresholds' group may follow the response, as in y | weights(n) + thres(gr = g). "
    "List the categories in `levels`."
)


@dataclass(frozen=True)
class Mention:
    name: str  # of a column
    position: Position


@dataclass(frozen=True)
class Response:
    columns: tuple[Mention, ...]  # the response alone, or with cbind() the counts of each category
    weights: Mention | None = None
    thresholds_by: Mention | None = None


def read_response(left: Node) -> Response:
    """From `y`, `factor(y)` or `cbind(none, mild, severe)`, and perhaps `| weights(n) + thres(gr = g)`."""
    node, *additions = map(sole, children(left))
    if _function(node) == "cbind":
        usage = "cbind() takes a column of counts for each of two or more categories, lowest first."
        columns = _columns(node, usage)
        if len(columns) < 2:
            raise _position(node).refusal(usage)
    else:
        usage = "the response is one column, named alone. Give the order of its values in `levels`."
        columns = (_as_levels(node, usage),)
    named: dict[str, Mention] = {}
    for call in _summands(additions[0]) if additions else ():
        if _function(call) in named or _function(call) not in ("weights", "thres"):
            raise _position(call).refusal(_ADDITIONS)
        named[_function(call)] = (
            _only_column(call, _ADDITIONS) if _function(call) == "weights" else _group(call)
        )
    return Response(columns, named.get("weights"), named.get("thres"))


def _summands(node: Node) -> list[Node]:
    if node.data != "sum":
        return [node]
    if "-" in node.children:
        raise _position(node).refusal(_ADDITIONS)
    return [sole(child) for child in children(node)]


def _group(thres: Node) -> Mention:
    """The column in thres(gr = g)."""
    arguments = children(thres)
    if len(arguments) != 1 or arguments[0].children[0] != "gr":
        usage = (
            "thres() takes only `gr`, as in thres(gr = g). List the categories in `levels` or `levels_by`."
        )
        raise _position(thres).refusal(usage)
    return _as_levels(sole(children(arguments[0])[0]), "`gr` in thres() is one column, named alone.")


def _as_levels(node: Node, usage: str) -> Mention:
    """A column, alone or in factor()."""
    return _only_column(node, usage) if _function(node) in _AS_LEVELS else _column(node, usage)


def _function(node: Node) -> str:
    return str(node.children[0]) if node.data == "call" else ""


def _position(node: Node) -> Position:
    return Position("/formula", start_of(node))


def _column(node: Node, usage: str) -> Mention:
    if node.data != "column" or not isinstance(name := node.children[0], Token):
        raise _position(node).refusal(usage)
    return Mention(unquote(name), _position(node))


def _columns(call: Node, usage: str) -> tuple[Mention, ...]:
    """A named argument is passed on whole, which is no column."""
    arguments = (each if len(each.children) > 1 else sole(children(each)[0]) for each in children(call))
    return tuple(_column(argument, usage) for argument in arguments)


def _only_column(call: Node, usage: str) -> Mention:
    column, *others = _columns(call, usage)
    if others:
        raise others[0].position.refusal(usage)
    return column
