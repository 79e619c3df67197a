"""A renewal or semi-Markov process: which interval follows which, and the law of each."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from exactcm import budget
from exactcm.algebra.expressions import declared, plain_symbols, to_plain, to_sympy, unused_symbol
from exactcm.algebra.fields import Scalar, field_of
from exactcm.algebra.laurent import sign_near_zero
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import read_together
from exactcm.algebra.rounded_values import keeping_floats, moved_apart, tied_values
from exactcm.algebra.ties import snapped
from exactcm.caching import Memoising, cached
from exactcm.errors import InvalidModel, NoExactForm, Undecided, UnknownLimit
from exactcm.laws import constants
from exactcm.laws.closed_forms import closed_forms
from exactcm.laws.exponentials import Stages, element, is_rational, stages
from exactcm.laws.formulas import LawText, put
from exactcm.laws.law import Law
from exactcm.laws.likeness import are_one_law
from exactcm.laws.sweeps import require_normalised, unnormalised
from exactcm.machines.process import Process
from exactcm.measures.continuous import ContinuousProcess
from exactcm.models import building, substituting
from exactcm.models.labels import Labels
from exactcm.models.matrices import items
from exactcm.models.model import Model
from exactcm.models.rounding import Unmerged

_MOST_HIDDEN_STATES = 400
_NEARBY = sympy.Rational(1, 2**40)


class Dwell(NamedTuple):
    """An edge of the smallest chain. `share` is its part of all intervals."""

    source: int
    target: int
    symbol: int
    probability: sympy.Expr
    share: sympy.Expr
    law: Law


def _near_mergers(texts: Iterable[LawText], blur: float) -> int:
    """How many laws, and powers or functions within a law, differ from another only by that share."""
    laws = {text.expression() for text in texts}
    numbers = {mpq(x.p, x.q): x for law in laws for x in law.atoms(sympy.Rational)}
    if not (ties := {numbers[a]: numbers[b] for a, b in snapped(numbers, blur).items()}):
        return 0
    groups = [laws, *(law.atoms(sympy.Pow, sympy.Function) for law in laws)]
    return sum(len(parts) - len({x.xreplace(ties) for x in parts}) for parts in groups)


class IntervalProcess(Memoising):
    """`laws` has one for each state and symbol of the unifilar chain. A renewal process has no chain.

    In discrete time a `Law` is that of n: the zeros between two ones, or one less than a symbol lasts.
    """

    def __init__(self, chain: Model | None, laws: Mapping[tuple[int, int], LawText]) -> None:
        self.chain, self.texts = chain, dict(laws)
        variables = {text.variable for text in self.texts.values()}
        if len(variables) > 1:
            raise InvalidModel("the laws must all be in n, or all in t")
        [self.x] = variables
        self.is_discrete, self.is_renewal = bool(self.x.is_integer), chain is None
        #: Users count the steps that a symbol has lasted from one.
        self.first_age = int(self.is_discrete and not self.is_renewal)
        own = chain.field.symbols if chain else ()
        if any(symbol.name in ("n", "t") for symbol in own):
            raise InvalidModel("the probability of an edge cannot depend on n or t")
        self.field = field_of([*(s for text in self.texts.values() for s in text.symbols), *own])
        if chain:
            self._require_visible_runs(chain)
            chain.require_ergodic()
        clock = budget.Clock("checking the laws")
        for law, key in {law: key for key, law in self.laws.items()}.items():
            clock.check()
            try:
                self._require_law(law)
            except (InvalidModel, Undecided) as error:
                raise type(error)(f"{self._place(key)}{error}{self._advice(error)}") from None

    @staticmethod
    def renewal(law: Any) -> IntervalProcess:
        return IntervalProcess(None, {(0, 0): LawText.together([law])[0]})

    @staticmethod
    def semi_markov(edges: Any) -> IntervalProcess:
        listing = [items(edge, f"edge {k}") for k, edge in enumerate(items(edges, "the edges"), 1)]
        for k, edge in enumerate(listing, 1):
            if len(edge) != 5:
                raise InvalidModel(
                    f"edge {k} has {len(edge)} fields, not (source, target, symbol, probability, law)"
                )
        chain = building.from_edges([edge[:4] for edge in listing], False)
        laws: dict[tuple[int, int], LawText] = {}
        given = LawText.together([edge[4] for edge in listing])
        for (source, _, symbol, *_), law in zip(listing, given, strict=True):
            key = chain.states.position[str(source)], chain.alphabet.position[str(symbol)]
            if key in laws:
                raise InvalidModel(
                    f"{quoted(source)} has several edges for {quoted(symbol)}; a semi-Markov process "
                    "must be unifilar, so write one law for them"
                )
            laws[key] = law
        return IntervalProcess(chain, {(i, x): laws[i, x] for i, _, x, _ in chain.edges()})

    def _place(self, key: tuple[int, int]) -> str:
        if not (chain := self.chain):
            return ""
        return f"for {quoted(chain.alphabet[key[1]])} from {quoted(chain.states[key[0]])}, "

    def _advice(self, error: Exception) -> str:
        is_short = self.first_age and "to one, but" in str(error)
        return "; a symbol lasts at least one step, so the sum starts at n = 1" if is_short else ""

    @staticmethod
    def _require_visible_runs(chain: Model) -> None:
        for _, j, x, _ in chain.edges():
            if chain.matrices[x][j]:
                raise InvalidModel(
                    f"{quoted(chain.alphabet[x])} can follow itself, in {quoted(chain.states[j])}, "
                    "so its intervals cannot be told apart; for point events, use cm.Renewal"
                )

    def _require_law(self, law: Law) -> None:
        if law.formula.free_symbols <= {self.x}:
            if self._stages(law) is None:
                require_normalised(law)
            return
        forms = closed_forms(law)
        if forms.is_closed and not law.plain.has(sympy.Heaviside):
            # The total may be one on only a part of the range, so small and large values are tried.
            small = constants.generic_point(forms.mass.free_symbols)
            points = small, {symbol: 11 / x for symbol, x in small.items()}
            try:
                is_wrong = not any(constants.is_zero(forms.mass - 1, [x]) for x in points)
            except Undecided:  # Each value of the parameters is checked when it is given.
                return
            if is_wrong:
                raise unnormalised(law, quoted(forms.mass))

    @cached
    def formulas(self) -> dict[tuple[int, int], sympy.Expr]:
        """Each law as it was given, but in plain symbols."""
        distinct = {text: text.expression() for text in set(self.texts.values())}
        return {key: distinct[text] for key, text in self.texts.items()}

    @cached
    def laws(self) -> dict[tuple[int, int], Law]:
        x, shift = self.x, self.first_age
        distinct = {f: Law(put(f, {x: x + shift}), x) for f in set(self.formulas.values())}
        return {key: distinct[formula] for key, formula in self.formulas.items()}

    @cached
    def key(self) -> Hashable:
        """Processes with equal keys are one process."""
        chain = self.chain
        edges = [edge[:3] for edge in chain.edges()] if chain else []
        return tuple(edges), tuple(self.chances), tuple(self.formulas.items())

    def written(self, value: Scalar) -> sympy.Expr:
        """An element of the chain's field, in the same symbols as the laws."""
        assert self.chain is not None
        return to_plain(self.chain.field, value)

    @cached
    def chances(self) -> list[sympy.Expr]:
        """The probabilities of the chain's edges."""
        return [self.written(p) for *_, p in self.chain.edges()] if self.chain else []

    def constraints(self) -> dict[Scalar, str]:
        """None are stated. Where a law is valid is found at each value of the parameters."""
        return {}

    def admits(self, values: Mapping[str, Any]) -> bool:
        """The formulas of a hidden model go on where the law does not. Any other measure checks for itself.

        Stages with positive entries prove a law valid. Without them, a point nearby only chooses the refusal.
        """
        if self.hidden is None:
            return True
        own = {x: values[x.name] for x in plain_symbols(self.field)}
        field = read_together(own.values())[0]
        with suppress(InvalidModel, NoExactForm):
            chances = (element(field, put(x, own)) for x in self.chances)
            laws = (Law(put(law.formula, own), self.x) for law in set(self.laws.values()))
            if all(sign_near_zero(field, x) >= 0 for x in chances) and all(
                stages(law, field, sign_near_zero) for law in laws
            ):
                return True
        steps = {x: _NEARBY**k for k, x in enumerate(field.symbols, 1)}
        try:
            self.substituted({x.name: y.xreplace(steps) for x, y in own.items()})
        except (InvalidModel, Undecided):
            return False
        raise UnknownLimit(
            "cannot prove that the law is valid all the way to that value: there it is no chain of "
            "hidden stages with positive weights"
        )

    @keeping_floats
    def substituted(self, values: Mapping[str, Any]) -> IntervalProcess:
        numbers = (
            x for text in self.texts.values() for kind, x in text.formula if kind == "number"
        )
        values = tied_values(values, numbers)
        chain = self.chain
        if chain and (own := {k: x for k, x in values.items() if k in chain.field.names}):
            chain = substituting.substituted(chain, own)
        keys = [(i, x) for i, _, x, _ in chain.edges()] if chain else self.texts
        result = IntervalProcess(chain, {key: self.texts[key].substituted(values) for key in keys})
        if result.blur and (count := _near_mergers(result.texts.values(), result.blur)):
            # Those that outlast a move of all floats are real, as in p and p + 1e-20. Older ones cannot move.
            moved = {} if self.blur else moved_apart(values)
            control = (self.texts[key].substituted(moved) for key in keys)
            if count > _near_mergers(control, result.blur):
                raise Unmerged.within_formulas()
        return result

    @property
    def blur(self) -> float:
        """The relative error of the floats within its laws."""
        return max(text.blur for text in self.texts.values())

    def summary(self) -> str:
        if self.is_discrete and isinstance(self.hidden, Process):
            return self.hidden.summary()
        return "the formula changes"

    @cached
    def dwells(self) -> list[Dwell]:
        """The recurrent edges, once states with one future are merged."""
        chain, one = self.chain, sympy.S.One
        if chain is None:
            return [Dwell(0, 0, 0, one, one, self.laws[0, 0])]
        labels: list[tuple[int, Law]] = []
        matrices: list[list[dict[int, Scalar]]] = []
        clock = budget.Clock("comparing the laws")
        for i, j, x, p in chain.edges():
            clock.check()
            if i not in chain.closed_classes[0]:
                continue
            law = self.laws[i, x]
            alike = (k for k, (y, other) in enumerate(labels) if y == x and are_one_law(law, other))
            if (k := next(alike, len(labels))) == len(labels):
                labels.append((x, law))
                matrices.append([{} for _ in chain.states])
            matrices[k][i][j] = p
        marked = Model(chain.field, chain.states, Labels(range(len(labels))), tuple(matrices))
        model = marked.restricted(chain.closed_classes[0]).lumped
        return [
            Dwell(
                i,
                j,
                labels[k][0],
                self.written(p),
                self.written(p * model.stationary[i]),
                labels[k][1],
            )
            for i, j, k, p in model.edges()
        ]

    @cached
    def kinds(self) -> list[Dwell]:
        """The edges, with those as one that differ only in their source."""
        found: dict[Hashable, Dwell] = {}
        for dwell in self.dwells:
            first = found.setdefault(key := (dwell.symbol, dwell.target, dwell.law), dwell)
            if first is not dwell:
                found[key] = first._replace(share=first.share + dwell.share)
        return list(found.values())

    def share(self, edge: tuple[int, int]) -> sympy.Expr:
        """The part of all intervals that are of this state and symbol of the chain."""
        if (chain := self.chain) is None:
            return sympy.S.One
        [chance] = chain.matrices[edge[1]][edge[0]].values()
        return self.written(chance * chain.stationary.get(edge[0], 0))

    def leaving(self, state: int) -> list[Dwell]:
        return [dwell for dwell in self.dwells if dwell.source == state]

    @cached
    def future_shows_state(self) -> bool:
        """Whether the future tells apart, for certain, the states that one symbol can lead to.

        Two states with different futures are told apart in the long run, unless some word leads both to
        one state.
        """
        pairs = [
            (a.target, b.target)
            for a, b in combinations(self.kinds, 2)
            if a.symbol == b.symbol and a.target != b.target
        ]
        seen, clock = set(pairs), budget.Clock("following pairs of states")
        for i, j in pairs:
            clock.check()
            onward = {
                (a.target, b.target)
                for a in self.leaving(i)
                for b in self.leaving(j)
                if a.symbol == b.symbol
            }
            pairs += onward - seen
            seen |= onward
        return all(i != j for i, j in pairs)

    def _stages(self, law: Law) -> Stages | None:
        return law.memo(stages, self.field)

    @cached
    def hidden(self) -> Process | ContinuousProcess | None:
        """A hidden Markov model of the process, with rational entries, if each law has hidden stages."""
        found = {law: self._stages(law) for law in self.laws.values()}
        size = sum(len(x.exits) if (x := found[law]) else sympy.oo for law in self.laws.values())
        if size > _MOST_HIDDEN_STATES or not all(map(is_rational, self.chances)):
            return None
        step = unused_symbol(sympy.Symbol("dt"), self.field.names)
        try:
            edges = list(self._hidden_edges(found, sympy.S.One if self.is_discrete else step))
            process = Process(building.from_edges(edges, False, (), self.alphabet))
            return process if self.is_discrete else ContinuousProcess(process, step.name)
        except (InvalidModel, NoExactForm):
            return None

    @property
    def alphabet(self) -> Sequence[Any]:
        return self.chain.alphabet if self.chain else (0, 1)

    @cached
    def hidden_entries(self) -> list[sympy.Expr]:
        """Where all of these are positive, `hidden` is a model of the generic shape."""
        found = filter(None, map(self._stages, self.laws.values()))
        entries = (to_plain(self.field, x) for each in found for x in each.entries())
        return [x for x in dict.fromkeys([*entries, *self.chances]) if x.free_symbols]

    def _hidden_edges(self, found: Mapping[Law, Any], step: sympy.Expr) -> Iterator[Any]:
        def name(edge: int, stage: int) -> str | int:
            return stage if self.is_renewal else f"{edge}.{stage}"

        for e, dwell in enumerate(self.dwells):
            own, symbol = found[dwell.law], self.alphabet[dwell.symbol]
            for i, (row, end) in enumerate(zip(own.moves, own.exits, strict=True)):
                for j, x in row.items():
                    yield name(e, i), name(e, j), symbol, to_sympy(self.field, x, step)
                if not self.is_discrete:
                    stay = 1 - to_sympy(self.field, end + sum(row.values()), step)
                    yield name(e, i), name(e, i), symbol, stay
                for f, following in enumerate(self.dwells):
                    starts = found[following.law].start if following.source == dwell.target else {}
                    for j, x in starts.items() if end else ():
                        onward = declared(self.field, following.probability)
                        chance = to_sympy(self.field, end * x, step, onward)
                        yield name(e, i), name(f, j), 1 if self.is_renewal else symbol, chance
