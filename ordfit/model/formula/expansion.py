"""From a formula's text to its terms, expanded as R expands them (Wilkinson and Rogers 1973)."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from lark import Token

from ordfit.data.request_table import LARGEST
from ordfit.errors import InvalidInput, Position
from ordfit.likelihood.blocks import Target
from ordfit.likelihood.values import GroupTarget
from ordfit.limits import Limits
from ordfit.model.formula.arithmetic import ArithmeticReader
from ordfit.model.formula.grammar import BACKTICKS, BOTH_SIDES, Node, children, parse, sole, start_of, unquote
from ordfit.model.formula.response import Response, read_response
from ordfit.model.terms.base import KINDS, Call, Component, Term, hint_for
from ordfit.model.terms.categorical import Categorical
from ordfit.model.terms.discrimination import DiscriminationTerm
from ordfit.model.terms.group import GroupTerm
from ordfit.model.terms.numeric import Numeric
from ordfit.wording import joined, quote

WORK_PER_COLUMN = 200
"""Terms that may be formed, repeats included, for each design column that the limits allow."""
_HINTS = {
    **dict.fromkeys(["gr", "mm"], "Name the group's column alone, as in (1 | g)."),
    "weights": "Counts go on the left, as in y | weights(n) ~ x.",
    "cbind": "Columns of counts go on the left, as in cbind(none, mild, severe) ~ x.",
    "thres": "It goes on the left, as in y | thres(gr = g) ~ x.",
    "c": "Join terms with +. Only knots are listed in c().",
    "Q": BACKTICKS,
    **dict.fromkeys(
        ["as.numeric", "as.integer"], "A column of numbers needs none. For ordered labels, write mo(x)."
    ),
    **dict.fromkeys(["center", "standardize", "mean", "sd"], "To centre and scale a column, write scale(x)."),
    **dict.fromkeys(["log2", "log10"], "Write log(x). Another base would only rescale its slope."),
    **dict.fromkeys(["np.log", "np.log1p", "np.sqrt"], "Leave out `np.`, as in log(x)."),
    **dict.fromkeys(["cut", "ifelse", "pmin", "pmax", "abs", "exp"], "Compute that as a column of the data."),
    "pol": "Write poly(x, 2).",
    "interaction": "Write a:b, or a * b with the main effects.",
    "strata": "For thresholds that differ by a column, write y | thres(gr = g) ~ x.",
    **dict.fromkeys(["Error", "random"], "Write a group term, as in (1 | g)."),
    "cluster": 'For cluster-robust errors, set the field `survey`, as {"cluster": "g"}.',
}
_FACTOR_SPELLINGS = (Categorical.function, "as.factor", "C")
_SUM_CODINGS = ("contr.sum", "Sum", "sum")  # in R and in patsy

_TermSet = dict[tuple[type[Term], frozenset[Component]], None]  # ordered


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]  # main effects first, then by the number of components
    offsets: tuple[Component, ...]
    groups: tuple[GroupTerm, ...]
    mentions: tuple[Component, ...]  # every naming of a column on the right, removed terms included


@lru_cache(maxsize=64)
def parse_response(text: str, limits: Limits) -> Response:
    return read_response(children(_parse(text, "formula", "/formula", limits))[0])


@lru_cache(maxsize=64)
def parse_formula(text: str, others: tuple[str, ...], limits: Limits) -> Formula:
    """The right side, where `.` stands for the columns in `others`."""
    expansion = _Expansion("/formula", Term, others, limits)
    total = expansion.expand(children(_parse(text, "formula", "/formula", limits))[1], 0, top=True)
    if total.dropped_intercept is not None:
        detail = "the thresholds are the model's intercepts and cannot be removed. Leave out `0 +` or `- 1`."
        raise expansion.refusal(total.dropped_intercept, detail)
    return expansion.formula(total)


@lru_cache(maxsize=64)
def parse_disc(text: str, others: tuple[str, ...], limits: Limits) -> Formula:
    """The discrimination never has an intercept, so `0 +` and `1 +` change nothing."""
    expansion = _Expansion("/disc", DiscriminationTerm, others, limits)
    return expansion.formula(
        expansion.expand(children(_parse(text, "terms", "/disc", limits))[0], 0, top=True)
    )


@lru_cache(maxsize=1)  # a formula's two sides are read one after the other
def _parse(text: str, start: str, pointer: str, limits: Limits) -> Node:
    limits.check("formula_length", len(text), pointer, "The formula has {} characters")
    return parse(text, start, pointer)


@dataclass
class _Sum:
    terms: _TermSet = field(default_factory=dict)
    added_intercept: Node | None = None
    dropped_intercept: Node | None = None


@dataclass
class _Expansion:
    pointer: str
    plain_kind: type[Term]  # of a term that no call sends elsewhere
    others: tuple[str, ...]  # the columns that `.` stands for
    limits: Limits
    mentions: list[Component] = field(default_factory=list)
    offsets: _TermSet = field(default_factory=dict)
    groups: list[GroupTerm] = field(default_factory=list)
    named: dict[Component, Component] = field(default_factory=dict)  # each → its first naming, in order
    work: int = 0

    def formula(self, total: _Sum) -> Formula:
        offsets = tuple(component for _, [component] in self.offsets)
        terms = self.ordered(total)
        for term in terms:
            _check_places(term, term.target)
        return Formula(terms, offsets, tuple(self.groups), tuple(self.mentions))

    def ordered(self, total: _Sum) -> tuple[Term, ...]:
        rank = {component: index for index, component in enumerate(self.named)}
        terms = (kind(tuple(sorted(own, key=rank.__getitem__))) for kind, own in total.terms)
        return tuple(sorted(terms, key=lambda term: len(term.components)))

    def position(self, node: Node) -> Position:
        return Position(self.pointer, start_of(node))

    def refusal(self, node: Node, detail: str) -> InvalidInput:
        return self.position(node).refusal(detail)

    def call(self, node: Node, depth: int) -> Call:
        return Call(str(node.children[0]), self.position(node), self.arguments(node, depth))

    def arguments(self, node: Node, depth: int) -> list["_Argument"]:
        arguments = []
        for argument in children(node):
            keyword = str(argument.children[0]) if len(argument.children) > 1 else None
            arguments.append(_Argument(self, sole(children(argument)[0]), depth + 1, keyword))
        return arguments

    def component(self, node: Node, depth: int) -> Component:
        self.limits.check("formula_depth", depth, self.pointer, "Parentheses nest at least {} deep")
        head = node.children[0]
        if node.data == "text":
            raise self.refusal(node, f"a column is named without quotes. {BACKTICKS}")
        if node.data not in ("column", "call") or not isinstance(head, Token):
            return ArithmeticReader(self.pointer, self.limits, self.component).read(node, depth)
        if node.data == "column":
            name = unquote(head)
            self.mentions.append(Numeric(name=name, variable=name, position=self.position(node)))
            return self.mentions[-1]
        if head in _FACTOR_SPELLINGS:
            if len(children(node)) > 1:
                raise self.refusal(node, f"{head}() takes one column. {_factor_hint(node)}")
            return Categorical.read(self.call(node, depth))
        if (kind := KINDS.get(head)) is None or not issubclass(kind, Component):
            known = f"The functions are {joined(sorted(filter(None, KINDS), key=str.lower))}."
            hint = hint_for(head) or _HINTS.get(head, known)
            raise self.refusal(node, f"the function {quote(str(head))} cannot be used here. {hint}")
        return kind.read(self.call(node, depth))

    def expand(self, node: Node, depth: int, top: bool = False) -> _Sum:
        """Only at the `top`, in the sum on the right, may a group term or a call of a `Term` stand."""
        self.limits.check("formula_depth", depth, self.pointer, "Parentheses nest at least {} deep")
        if node.data == "sum":
            return self.add(node, depth, top)
        if node.data == "parentheses":
            return self.expand(children(node)[0], depth + 1, top)
        if node.data in ("product", "interaction"):
            return self.multiply(node, depth)
        if node.data == "power":
            return self.power(node, depth)
        if node.data == "unary":
            raise self.refusal(node, f"{quote(str(node.children[0]))} is not expected here. {BOTH_SIDES}")
        if node.data == "dot":
            if not self.others:
                raise self.refusal(node, "`.` stands for the data's other columns, and there are none.")
            self.check_count(len(self.others))
            return self.plain(Numeric(name=name, variable=name) for name in self.others)
        if node.data == "number":
            if node.children[0] not in ("0", "1"):
                hint = "Arithmetic goes in I(), as in I(x / 10), and a column of that name in backticks."
                raise self.refusal(node, f"a number is not a term. {hint}")
            return _Sum(added_intercept=node) if node.children[0] == "1" else _Sum(dropped_intercept=node)
        kind = _term_kind(node)
        if kind is None and node.data != "group":
            return self.plain([self.component(node, depth)])
        if kind is None:
            if not top:
                raise self.refusal(node, "a group term can only be added, as a term of its own.")
            self.group(node, depth + 1)
            return _Sum()
        if not top or self.plain_kind is DiscriminationTerm:
            detail = f"{kind.function}() can only be added, as a term of its own, in `formula`."
            raise self.refusal(node, detail + kind.misplaced)
        terms: _TermSet = {(kind, components): None for components in kind.read(self.call(node, depth))}
        if not kind.has_coefficients:
            self.offsets |= terms
            return _Sum()
        return _Sum(terms)

    def add(self, node: Node, depth: int, top: bool) -> _Sum:
        total, sign = _Sum(), "+"
        for child in node.children:
            if isinstance(child, Token):
                sign = str(child)
                continue
            kind = _term_kind(child)
            can_be_removed = kind is not None and kind.has_coefficients
            operand = self.expand(child, depth, top and (sign == "+" or can_be_removed))
            added, dropped = operand.added_intercept, operand.dropped_intercept
            if sign == "+":
                total.terms |= operand.terms
            else:
                added, dropped = dropped, added
                for term in operand.terms:
                    total.terms.pop(term, None)
            if added or dropped:
                total.added_intercept, total.dropped_intercept = added, dropped
            self.check_count(len(total.terms))
        return total

    def multiply(self, node: Node, depth: int) -> _Sum:
        """a:b, a * b and a / b. The last is `a`, and `b` within all of `a`'s components at once."""
        first, *others = children(node)
        operators = [str(child) for child in node.children if isinstance(child, Token)] or [":"] * len(others)
        left = self.operand(first, depth)
        for operator, other in zip(operators, others, strict=True):
            right = self.operand(other, depth)
            if operator == "/":
                whole = frozenset[Component]().union(*(components for _, components in left))
                left = left | self.cross({(self.plain_kind, whole): None}, right)
            else:
                left = (left | right if operator == "*" else {}) | self.cross(left, right)
            self.check_count(len(left))
        return _Sum(left)

    def power(self, node: Node, depth: int) -> _Sum:
        """(a + b + c)^2: every interaction of up to so many of the terms."""
        base, exponent = children(node)
        terms = crossed = self.operand(base, depth)
        if len(terms) == 1 and base.data != "dot":  # R would drop the power without a word
            detail = "^ crosses the terms of a sum, as in (a + b)^2. For a power write I(x^2) or poly(x, 2)."
            raise self.refusal(node, detail)
        order = _Argument(self, exponent, depth, None).whole(
            "the power of a sum", 1, self.limits.design_columns
        )
        for _ in range(min(order, len(terms)) - 1):
            crossed = self.cross(terms, crossed)
            self.check_count(len(crossed))
        return _Sum(crossed)

    def cross(self, left: _TermSet, right: _TermSet) -> _TermSet:
        self.work += len(left) * len(right)
        self.check_count(self.work // WORK_PER_COLUMN)
        return dict.fromkeys((kind, one | two) for kind, one in left for _, two in right)

    def plain(self, components: Iterable[Component]) -> _Sum:
        if self.plain_kind is DiscriminationTerm:
            components = (component.in_discrimination() for component in components)
        named = (self.named.setdefault(component, component) for component in components)
        return _Sum({(self.plain_kind, frozenset([component])): None for component in named})

    def operand(self, node: Node, depth: int) -> _TermSet:
        operand = self.expand(node, depth)
        if number := operand.added_intercept or operand.dropped_intercept:
            raise self.refusal(
                number,
                "0 and 1 can only be added or subtracted. Put a column here, or use I(), as in I(1 / x).",
            )
        return operand.terms

    def check_count(self, terms: int) -> None:
        subject, advice = "The formula expands to at least {} terms", "Use fewer interactions."
        self.limits.check("design_columns", terms, self.pointer, subject, advice)

    def group(self, node: Node, depth: int) -> None:
        left, nesting = children(node)
        inner = replace(self, named={})
        total = inner.expand(left, depth)
        self.work = inner.work
        intercept, correlated = total.dropped_intercept is None, node.children[2] == "|"
        if not intercept and not total.terms:
            raise self.refusal(left, "this group term has no coefficient. Write (1 | g) or (0 + x | g).")
        terms, variables = inner.ordered(total), dict[str, None]()
        for term in terms:
            _check_places(term, None)
        target: GroupTarget = "discrimination" if self.plain_kind is DiscriminationTerm else "location"
        for level in children(nesting):
            for name in children(level) if level.data == "interaction" else [level]:
                grouping = self.component(name, depth) if name.data in ("column", "call") else None
                if grouping is None or grouping.takes == "numbers":
                    raise self.refusal(name, "a group is a column, g:h or g/h, as in (1 | g) + (1 | h).")
                variables[grouping.variable] = None
            self.groups.append(GroupTerm(tuple(variables), terms, intercept, correlated, target))
            subject = "There are at least {} group terms"
            self.limits.check("group_terms", len(self.groups), self.pointer, subject)


@dataclass(frozen=True)
class _Argument:
    expansion: _Expansion
    node: Node
    depth: int
    keyword: str | None

    @property
    def position(self) -> Position:
        return self.expansion.position(self.node)

    def number(self) -> str | None:
        return str(self.node.children[0]) if self.node.data == "number" else None

    def whole(self, subject: str, least: int, most: int) -> int:
        number = float(self.number() or "nan")
        if not (least <= number <= most and number.is_integer()):
            raise self.position.refusal(f"{subject} is a whole number from {least} to {most}.")
        return int(number)

    def numbers(self) -> list[float]:
        """One number, or several in c(). Each may have a sign."""
        items, numbers = [self], []
        if self.node.data == "call" and self.node.children[0] == "c":
            items = self.expansion.arguments(self.node, self.depth)
        for item in items:
            node, sign = item.node, "+"
            if node.data == "sum" and len(node.children) == 2:
                node, sign = children(node)[0], str(node.children[0])
            if node.data != "number" or abs(number := float(f"{sign}{node.children[0]}")) > LARGEST:
                raise item.position.refusal("write numbers within ±1e100 here, as in c(30, 50).")
            numbers.append(number)
        return numbers

    def component(self) -> Component:
        return self.expansion.component(self.node, self.depth)

    def terms(self) -> list[frozenset[Component]]:
        return [components for _, components in self.expansion.operand(self.node, self.depth)]


def _factor_hint(call: Node) -> str:
    """What to write for the further arguments of C() or factor()."""
    first, *further = children(call)
    column = quote(unquote(next(first.scan_values(bool))))
    if any(word.strip("\"'") in _SUM_CODINGS for each in further for word in each.scan_values(bool)):
        return f'For sum coding, name the column alone, and set "contrasts": {{{column}: "sum"}}.'
    order = f'Give the order of the levels, with the reference first, as "levels": {{{column}: […]}}.'
    return (
        f"{order} The codings are `treatment` and, by the field `contrasts`, `sum`."
        if call.children[0] == "C"
        else order
    )


def _check_places(term: Term, target: Target | None) -> None:
    for component in term.components:
        component.check_place(target, [other for other in term.components if other is not component])


def _term_kind(node: Node) -> type[Term] | None:
    """The kind of a call that says where columns go; None for anything else."""
    kind = KINDS.get(str(node.children[0])) if node.data == "call" else None
    return kind if kind is not None and issubclass(kind, Term) else None
