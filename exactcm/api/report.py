"""What `exactcm derive` says about an ordinary model, and the parts that all its reports share."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import sympy
from gmpy2 import mpq

from exactcm.algebra import expressions
from exactcm.algebra.expressions import free_variable
from exactcm.api.base import Distribution, Result
from exactcm.api.processes.family import Family
from exactcm.api.processes.machines import EpsilonMachine, TreeMachine
from exactcm.api.processes.model import HMM
from exactcm.api.proof import Proof, prove
from exactcm.api.values import numbers
from exactcm.api.values.conditions import Conditions
from exactcm.api.values.quantity import Quantity
from exactcm.errors import Indeterminate, NotErgodic, Undecided
from exactcm.quantities.proved import decimals
from exactcm.quantities.symbolic.entropy_functions import H, eta
from exactcm.render import document, notation, printers
from exactcm.render.document import (
    Block,
    Defining,
    Equation,
    Heading,
    Inline,
    Math,
    Paragraph,
    Table,
)
from exactcm.render.sequences import general_weight, is_small
from exactcm.render.symbols import Notated, PartName, is_opaque_measure, weight_letter

T = TypeVar("T")

MEASURES = {
    "statistical_complexity": notation.C_MU,
    "entropy_rate": notation.H_MU,
    "excess_entropy": notation.EXCESS,
    "crypticity": notation.CRYPTICITY,
    "causal_irreversibility": notation.IRREVERSIBILITY,
}
_ETA = Math("eta(x) = -x log2 x", r"\eta(x) = -x \log_2 x")
_H_BY_ETA = Math("H(x) = eta(x) + eta(1 - x)", r"H(x) = \eta(x) + \eta(1 - x)")
_H = Math("H(x) = -x log2 x - (1 - x) log2(1 - x)", r"H(x) = -x \log_2 x - (1 - x) \log_2(1 - x)")
MEASURES_HEADING = Heading("Measures")
#: Bounds that fix fewer digits are shown as an interval.
_FEWEST_DIGITS = 4
_ROUNDED = Math("=", r"\approx")


def or_undecided(compute: Callable[[], T]) -> T | Undecided:
    try:
        return compute()
    except Undecided as error:
        return error
    except NotErgodic as error:
        # A mixture has measures, but no machine.
        return Undecided(str(error))


def edge_records(edges: list[tuple[Any, Any, Any, sympy.Expr]]) -> list[dict[str, Any]]:
    return [
        {"source": str(a), "target": str(b), "symbol": str(x), "probability": p}
        for a, b, x, p in edges
    ]


def _by_name(distribution: Distribution) -> dict[str, sympy.Expr]:
    return {str(state): p for state, p in distribution.items()}


def _as_json(value: Any) -> Any:
    """What takes time to write is written only if JSON is asked for."""
    if isinstance(value, Proof):
        return json.loads(value.to_json())
    return printers.text(value() if isinstance(value, partial) else value)


def _is_given(machine: Any) -> bool:
    """Whether the model's states are the causal states."""
    return type(machine) is EpsilonMachine and machine._machine.is_given


def _weights(machine: EpsilonMachine) -> Table:
    """The table of stationary weights, with a name for each."""
    rows: list[list[Inline]] = []
    pi = notation.joined(PartName(weight_letter(machine._process.field.names)))
    for name, weight in machine.stationary().items():
        state = notation.state(name, machine._machine.is_named_by_words)
        index = notation.label(state) if isinstance(state, str) else state
        is_plain = machine.is_finite and str(name).isalnum()
        symbol = Notated.of(*(notation.indexed if is_plain else notation.applied)(pi, index))
        rows.append([state, Defining(symbol, weight)])
    return Table(["state", ["weight ", pi]], rows)


def _units(measures: list[Block]) -> Paragraph:
    """The sentence before the measures, which defines the functions that they use."""
    sides = (x.right for x in measures if isinstance(x, Equation))
    whole = sympy.Tuple(*(x for x in sides if isinstance(x, sympy.Expr)))
    used = [_ETA] * whole.has(eta)
    used += [_H_BY_ETA if used else _H] * whole.has(H)
    return Paragraph(
        [
            "All values are in bits",
            *([", with ", *notation.separated(used, " and ")] if used else []),
            "." + " Every digit is proved." * whole.has(sympy.Float),
        ]
    )


def _fixed_digits(low: mpq, high: mpq) -> sympy.Float | None:
    """The most digits to which every number between the bounds rounds alike."""
    for digits in range(15, _FEWEST_DIGITS - 1, -1):
        if (value := decimals.rounded(low, digits)) == decimals.rounded(high, digits):
            return sympy.Float(expressions.rational(value), digits)
    return None


def _with_notation(message: str) -> list[Inline]:
    return notation.separated(message.split(notation.C_MU.text), notation.C_MU)


class Report(Result):
    """A part that cannot be decided says why, and the others are still given."""

    parameters: tuple[sympy.Symbol, ...]
    _blocks: list[Block]
    _data: dict[str, Any]

    def __init__(self, model: HMM, digits: int | None = None) -> None:
        self._begin(model.parameters, Heading("Model"))
        self._ordinary(model, digits)

    def _begin(self, parameters: tuple[sympy.Symbol, ...], *blocks: Block) -> None:
        data = {"model": {"parameters": [symbol.name for symbol in parameters]}}
        super().__init__(parameters=parameters, _blocks=list(blocks), _data=data)

    def _states(self, model: HMM) -> None:
        edges, stationary = edge_records(model.edges()), _by_name(model.stationary())
        self._data["model"] |= {"edges": edges, "stationary": stationary}

    def _measures(
        self, model: Any, digits: int | None, keys: Iterable[str] = MEASURES
    ) -> list[Quantity | Undecided]:
        self._blocks.append(MEASURES_HEADING)
        found = {key: or_undecided(getattr(model, key)) for key in keys}
        self._data["measures"] = {
            key: self._measure(x, MEASURES[key], digits) for key, x in found.items()
        }
        return list(found.values())

    def _special_values(self, conditions: Conditions) -> dict[str, Any]:
        self._blocks.extend([Heading("Special parameter values"), *conditions._table()])
        return {"cases": list(map(repr, conditions)), "complete": conditions.complete}

    def _ordinary(self, model: HMM, digits: int | None) -> None:
        self._blocks.extend(model._edge_table(False))
        self._states(model)
        machine = or_undecided(model.epsilon_machine)
        if not _is_given(machine):
            self._blocks.extend(
                [Paragraph("Stationary distribution:"), *model.stationary()._describe(False)]
            )
        self._blocks.append(Heading("ε-machine"))
        complexity = or_undecided(model.statistical_complexity)
        argument = complexity._argument() if isinstance(complexity, Quantity) else []
        self._data["machine"] = (
            self._no_machine(machine, is_infinite=bool(argument))
            if isinstance(machine, Undecided)
            else self._tree(machine)
            if isinstance(machine, TreeMachine)
            else self._machine(model, machine)
        )
        self._measures(model, digits)
        if argument:
            self._blocks.extend([Heading(["Why ", notation.C_MU, " is infinite"]), *argument])

    def _no_machine(self, error: Undecided, is_infinite: bool) -> dict[str, Any]:
        if not is_infinite:
            return self._undecided(error, "The ε-machine")
        claim = "The process has infinitely many causal states, since Cμ is infinite, as is proved below."
        self._blocks.append(Paragraph(_with_notation(claim)))
        return {"undecided": str(error)}

    def _undecided(self, error: Undecided, subject: Inline) -> dict[str, Any]:
        earlier = any(
            str(error)[:80] in document.as_text([b])
            for b in self._blocks
            if isinstance(b, Paragraph)
        )
        reason = _with_notation("as above" if earlier else str(error))
        verdict = " is undefined: " if isinstance(error, Indeterminate) else " is undecided: "
        self._blocks.append(Paragraph([subject, verdict, *reason, "."]))
        return {"undecided": str(error)}

    def _tree(self, machine: TreeMachine) -> dict[str, Any]:
        word = notation.word(machine._tree.word, machine._process.alphabet)
        opening = "The ε-machine has infinitely many causal states, in a tree from "
        self._blocks.append(Paragraph([opening, word, "."]))
        return {"finite": False, "tree": repr(machine)}

    def _machine(self, model: HMM, machine: EpsilonMachine) -> dict[str, Any]:
        if _is_given(machine):
            summary = f"The model is its own ε-machine, with {machine._process.summary()}."
            blocks: list[Block] = [Paragraph(summary), _weights(machine)]
        else:
            is_brief = not all(is_small(f._numbering.weights()) for f in machine.families)
            blocks = machine._describe(is_brief)
            blocks[0] = Paragraph(f"The ε-machine has {machine._process.summary()}.")
            if machine.states and not is_brief:
                blocks[1] = _weights(machine)
        self._blocks.extend(blocks)
        data: dict[str, Any] = {
            "finite": machine.is_finite,
            "stationary": _by_name(machine.stationary()),
            "transitions": edge_records(machine.transitions()),
        }
        if model.parameters:
            data["conditions"] = self._special_values(machine.conditions)
        data["families"] = [
            self._family(model, family, k * (len(machine.families) > 1))
            for k, family in enumerate(machine.families, 1)
        ]
        if machine.is_finite and len(model.alphabet) > 1:
            data["runs"] = self._runs(model, ([model.alphabet[0]], [model.alphabet[1]], []))
        return data

    def _family(self, model: HMM, family: Family, number: int) -> dict[str, Any]:
        n = free_variable(model._process.field, None, expressions.n)
        moves = (model.alphabet[x] for x in sorted(family._numbering.run.moves))
        return {
            "pattern": family.pattern,
            "start": family.start,
            "pi": partial(family._numbering.weight, n),
            "transitions": {str(x): partial(family.transition, x) for x in moves},
            **self._runs(
                model,
                [[model.alphabet[x] for x in part] for part in family._pattern],
                family,
                number,
            ),
        }

    def _runs(
        self, model: HMM, pattern: Any, family: Family | None = None, number: int = 0
    ) -> dict[str, Any]:
        f = model.sequence(pattern)
        n, z = (
            free_variable(model._process.field, None, default)
            for default in (expressions.n, expressions.z)
        )
        start = len(self._blocks)
        self._blocks.append(Heading(["The sequence ", f._notation]))
        function = (
            or_undecided((family.pi if family else f).generating_function)
            if len(model.states) <= 100
            else None
        )
        data: dict[str, Any] = {}
        if isinstance(function, sympy.Expr):
            term = general_weight(family._numbering, n, number).name if family else f._notation
            self._blocks.append(
                Equation(
                    notation.joined(
                        Math("Σ ", f"\\sum_{{{n}={family.start if family else 0}}}^{{\\infty}}"),
                        term,
                        Math(f" {z}^{n}", f"\\,{z}^{{{n}}}"),
                    ),
                    function,
                )
            )
            data["generating_function"] = function
        data["reversal"] = self._reversal(lambda: prove(f, model.reverse().sequence(pattern)))
        # A run that cannot go on is left to the JSON.
        if isinstance(function, sympy.Expr) and function.is_polynomial(z):
            del self._blocks[start:]
        return data

    def _reversal(self, attempt: Callable[[], Proof]) -> Proof | dict[str, Any]:
        proof = or_undecided(attempt)
        if isinstance(proof, Undecided):
            return self._undecided(proof, "Its reversal")
        # The notation and the method are explained once.
        claim, *steps = proof._argument()
        steps = [
            Paragraph("In the same way:")
            if isinstance(x, Paragraph)
            and x in self._blocks
            and bool(proof)
            and isinstance(x.content, str)
            else x
            for x in steps
            if not (x in self._blocks and document.as_text([x]).startswith("Here"))
        ]
        self._blocks.extend([claim, *steps])
        return proof

    def _notation(self, name: Math) -> Math:
        return notation.apart_from(name, self.parameters)

    def _defining(self, name: Math, formula: sympy.Expr) -> Inline:
        """The formula of a measure, for later ones to refer to. χ is by definition Cμ - E."""
        earlier = {
            b.left: b.right
            for b in self._blocks
            if isinstance(b, Equation)
            and isinstance(b.right, Defining)
            and isinstance(b.left, Math)
        }
        chi, *others = map(self._notation, (notation.CRYPTICITY, notation.C_MU, notation.EXCESS))
        parts: list[Any] = list(map(earlier.get, others))
        is_new = all(formula != x.value for x in earlier.values())
        if name == chi and all(parts) and is_new and formula.has(sympy.Sum):
            return parts[0].name - parts[1].name
        return Defining(Notated.of(*name, rank=-1), formula)

    def _measure(
        self, quantity: Quantity | Undecided, name: Math, digits: int | None, is_whole: bool = True
    ) -> dict[str, Any]:
        name = self._notation(name)
        if isinstance(quantity, Undecided):
            return self._undecided(quantity, name)
        formula = (
            quantity.expr if quantity.parameters else next(iter(quantity._short_formula()), None)
        )
        data: dict[str, Any] = {} if formula is None else {"formula": formula}
        is_opaque = formula is not None and any(
            map(is_opaque_measure, formula.atoms(sympy.Symbol, sympy.Function))
        )
        line = partial(Equation, name, is_continued=formula is not None and not is_opaque)
        if formula is not None and not is_opaque:
            self._blocks.append(
                Equation(name, self._defining(name, formula) if is_whole else formula)
            )
        value = or_undecided(lambda: numbers.proved(quantity._amount, digits))
        if isinstance(value, Undecided):
            return data | self._undecided(value, name)
        if value is None:
            if is_opaque:
                self._blocks.append(
                    Paragraph([name, " has no formula. Set the parameters to get proved bounds."])
                )
            return data
        if isinstance(value, tuple):
            data["bounds"] = decimals.interval_text(*value)
            # Where the digits that were asked for are out of reach, the interval says so.
            value = None if digits else _fixed_digits(*value)
        else:
            data["value"] = printers.text(value)
        if value is None:
            bounds = notation.plain(data["bounds"])
            self._blocks.append(line(bounds, relation=notation.WITHIN))
        elif not (isinstance(formula, sympy.Expr) and formula.is_Rational):
            self._blocks.append(line(value, relation=_ROUNDED))
        return data

    def _describe(self, brief: bool) -> list[Block]:
        return self._blocks

    def _shown(self, brief: bool, taken: Iterable[str] = ()) -> list[Block]:
        blocks = super()._shown(False, taken)
        if MEASURES_HEADING not in blocks:
            return blocks
        start = 1 + blocks.index(MEASURES_HEADING)
        return [*blocks[:start], _units(blocks[start:]), *blocks[start:]]

    def _fragment(self) -> str:
        return document.as_latex(self._shown(False))

    def to_json(self) -> str:
        """The report as JSON, with formulas as strings and proofs as certificates."""
        return json.dumps(self._data, indent=2, ensure_ascii=False, default=_as_json)
