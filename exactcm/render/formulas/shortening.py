"""Formulas that are shown together, in short form and with their definitions shared."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import sympy

from exactcm import budget
from exactcm.errors import Undecided
from exactcm.quantities.symbolic.entropy_functions import H
from exactcm.render.document import Block, Defining, Equation, Inline, Table
from exactcm.render.formulas.naming import Glossary, conjugates
from exactcm.render.formulas.normal_forms import NormalForms
from exactcm.render.formulas.trees import length, nodes
from exactcm.render.formulas.writer import FormulaWriter
from exactcm.render.notation import UNEQUAL, from_on
from exactcm.render.symbols import Notated, is_member, is_running, lacking, letter_of

T = TypeVar("T")

_SECONDS = 5.0
_MOST_NODES = 30_000
_FREQUENT = 4
_UNREADABLE = sympy.Float, sympy.Order, sympy.Derivative, sympy.Limit, sympy.nan, sympy.zoo
#: A name and what it stands for.
NamedPart = tuple[sympy.Expr, sympy.Expr]


class Shown(NamedTuple):
    """A formula, the name that it defines for later ones, and the first n for which it is meant."""

    value: sympy.Expr
    name: sympy.Expr | None = None
    since: int = 0


class Shortened(NamedTuple):
    """A formula, and the definitions that no formula before it needed."""

    body: sympy.Expr
    definitions: list[NamedPart]


def _attempt(compute: Callable[[], T]) -> T | None:
    try:
        return compute()
    except (Undecided, ZeroDivisionError):
        return None


def _is_readable(x: sympy.Expr) -> bool:
    return not (
        x.is_Atom
        or x.has(*_UNREADABLE)
        or sympy.oo in sympy.Mul.make_args(x)
        or -sympy.oo in sympy.Mul.make_args(x)
    )


def _is_entropy_of_roots(x: sympy.Expr) -> bool:
    return isinstance(x, H) and any(y.exp == sympy.S.Half for y in x.atoms(sympy.Pow))


def shortened(
    formulas: Sequence[Shown], hints: Iterable[NamedPart] = (), taken: Collection[str] = ()
) -> list[Shortened]:
    """Each formula in short form, or as it stands unless the two are proved equal.

    A hint is defined only if it is used.
    """
    plain = [Shortened(x.value, []) for x in formulas]
    readable = [x.value for x in formulas if _is_readable(x.value)]
    if not readable or sum(1 for x in readable for _ in nodes(x)) > _MOST_NODES:
        return plain
    with budget.lowered(seconds=_SECONDS):
        return _attempt(lambda: _shortened(formulas, readable, dict(hints), taken)) or plain


def _shortened(
    formulas: Sequence[Shown],
    readable: list[sympy.Expr],
    hints: dict[sympy.Expr, sympy.Expr],
    taken: Collection[str],
) -> list[Shortened]:
    algebra = NormalForms([*readable, *hints.values()])
    glossary = Glossary(algebra.meanings)
    powers = [x for y in readable for x in nodes(y) if isinstance(x, sympy.exp)]
    constant = sum(not any(map(is_running, x.free_symbols)) for x in powers)
    write = FormulaWriter(algebra, glossary, frequent=constant >= _FREQUENT)
    symbols = {*algebra.symbols, *(y for x in formulas for y in x.value.free_symbols)}
    names = {*taken, *(x.name for x in symbols if not isinstance(x, Notated))}
    letters = set(map(letter_of, names))

    def learn(name: sympy.Expr, value: sympy.Expr, is_hint: bool = False) -> None:
        head = letter_of(name.name)
        if head not in letters or not (is_member(name) or head == "pi" or name.name in names):
            algebra.meanings[name] = value
            _attempt(lambda: write.learn(name, is_hint))

    def written(x: sympy.Expr, is_definition: bool, since: int = 0) -> sympy.Expr:
        body = _attempt(lambda: write(x, is_definition, since)) if _is_readable(x) else None
        # Squares of sums of roots grow when they are multiplied out.
        return (
            x if body is None or (_is_entropy_of_roots(x) and length(x) <= length(body)) else body
        )

    for name, value in hints.items():
        glossary.definitions[name] = written(value, True)
        learn(name, value, is_hint=True)
    bodies, claims = [], []
    for x, name, since in formulas:
        if _is_readable(x) and x.has(sympy.Sum):
            x = _attempt(partial(write.prepared, x)) or x
        claims.append(x)
        body = written(x, name is not None, since)
        # A hint that must be defined anyway may as well be used throughout.
        if used := [hint for hint in hints if body.has(hint.func)]:
            for hint in used:
                learn(hint, hints.pop(hint))
            body = written(x, name is not None, since)
        bodies.append(body)
        if name is not None and not x.has(*_UNREADABLE):
            learn(name, x)
    bodies = glossary.with_repeats_named(bodies, algebra.clock)
    bodies = glossary.lettered(bodies, names | {x.name for _, x, _ in formulas if x is not None})

    # The proof starts afresh, from nothing but what is shown.
    checker = NormalForms(readable)
    checker.meanings |= {
        y.name: x for x, y in zip(claims, formulas, strict=True) if y.name in algebra.meanings
    }
    for pair in glossary.definitions.items():
        checker.meanings |= dict(conjugates(*pair))
    result, shown = [], dict[sympy.Expr, None]()
    for (x, _, since), claim, body in zip(formulas, claims, bodies, strict=True):
        starts = dict.fromkeys(filter(is_running, x.free_symbols), since)
        holds = body == x or (
            not lacking(body, starts) and _attempt(partial(checker.are_equal, claim, body))
        )
        if not holds:
            result.append(Shortened(x, []))
            continue
        before = len(shown)
        new = list(glossary.needed(body, shown))[before:]
        result.append(Shortened(body, glossary.in_order(new)))
    return result


def _mapped(item: Inline, change: Callable[[Shown], sympy.Expr], since: int = 0) -> Any:
    """With a change made to each formula in it."""
    if isinstance(item, Defining):
        return change(Shown(item.value, item.name, since))
    if isinstance(item, sympy.MatrixBase):
        return sympy.Matrix(*item.shape, [change(Shown(x)) for x in item])
    if isinstance(item, sympy.Piecewise):
        return sympy.Piecewise(*((change(Shown(x)), case) for x, case in item.args), evaluate=False)
    return change(Shown(item, None, since)) if isinstance(item, sympy.Expr) else item


def _rewritten(block: Block, change: Callable[[Shown], sympy.Expr]) -> Block:
    if isinstance(block, Equation):
        left = _mapped(block.left, change) if block.relation == UNEQUAL else block.left
        return block._replace(left=left, right=_mapped(block.right, change, block.since))
    if isinstance(block, Table):
        rows = budget.timed_if_many(block.rows, "writing a table")
        return block._replace(rows=[[_mapped(x, change) for x in row] for row in rows])
    return block


def definition(name: sympy.Expr, value: sympy.Expr) -> Equation:
    since = getattr(name, "since", None)
    return Equation(name, value, from_on(name.args[0], since) if since else "", is_definition=True)


def in_short_form(blocks: Sequence[Block], taken: Iterable[str] = ()) -> Iterator[Block]:
    """The blocks with short formulas, and after each the definitions that it is the first to need."""
    formulas: list[Shown] = []

    def collect(x: Shown) -> sympy.Expr:
        formulas.append(x)
        return x.value

    def change(_: Shown) -> sympy.Expr:
        body, definitions = next(found)
        new.extend(definitions)
        return body

    for block in blocks:
        _rewritten(block, collect)
    cells = (x for b in blocks if isinstance(b, Table) for row in b.rows for x in row)
    hints = (pair for b in blocks if isinstance(b, Equation) for pair in b.hints)
    found = iter(shortened(formulas, hints, {*taken, *(x for x in cells if isinstance(x, str))}))
    new: list[NamedPart] = []
    for block in blocks:
        yield _rewritten(block, change)
        yield from (definition(*part) for part in new)
        new.clear()
