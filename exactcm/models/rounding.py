"""From rows of rounded numbers to an exact model in which rounding keeps no states apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from gmpy2 import mpq

from exactcm.algebra import graphs, sparse
from exactcm.algebra.fields import QQ, Field
from exactcm.algebra.rounded import DOUBLE, Rough, magnitude
from exactcm.algebra.sparse import Vector
from exactcm.errors import NoExactForm
from exactcm.models.entries import values_of
from exactcm.models.labels import Labels, listed
from exactcm.models.model import Model, assemble
from exactcm.models.near_beliefs import near_beliefs
from exactcm.models.near_lumping import NearLumping, RoughRow, relative_errors, summed
from exactcm.models.near_ranks import ruled_out, weight_drifts
from exactcm.models.near_relations import with_relations

#: Relations other than equal states are sought at once among at most this many states.
_MOST_RELATED = 24
#: Once the causal states are asked for, they are sought among more states, and ruled out among more still.
_MOST_RELATED_LATER, _MOST_RANKED = 64, 500
#: With so few digits, derived entries would meet by chance.
_LARGEST_SLACK = 1e-4
_RELATIONS = (
    "Linear relations among the states that held up to the rounding of floats were made exact."
)
_MACHINE = (
    "Causal states that differed only by the rounding of floats were merged. No change to the given "
    "entries was found that does so, so this is the ε-machine, on states of its own."
)
_MIXED = "Mixed states that differed only by the rounding of floats were merged."


def _is_uncertain(rows: list[RoughRow]) -> bool:
    return any(x.error or x.given is not x.value for row in rows for x in row.values())


def _merger(states: Labels, rows: list[RoughRow], lumping: NearLumping) -> list[str]:
    """A sentence on the states that are alike now, but were not as they were given."""
    first: dict[int, int] = {}

    def given(state: int) -> dict[object, object]:
        totals = summed(((lumping.class_of[j], x), p) for (j, x), p in rows[state].items())
        return {key: total.given for key, total in totals.items()}

    for state, number in enumerate(lumping.class_of):
        if (other := first.setdefault(number, state)) != state and given(other) != given(state):
            pair = f"{listed([states[other]])} and {listed([states[state]])}"
            return [
                f"States that differed only by the rounding of floats, such as {pair}, were merged."
            ]
    return []


def _largest_move(rows: list[RoughRow]) -> str:
    moves = (
        magnitude(entry.given / entry.value - 1)
        for row in rows
        for entry in row.values()
        if entry.error
    )
    # The margin keeps the bound true after it is rounded to two digits.
    return f"No probability moved by more than a relative {1.06 * max(moves, default=0):.1e}."


def _restricted(rows: list[RoughRow], members: list[int]) -> list[RoughRow]:
    place = sparse.positions(members)
    return [{(place[j], x): p for (j, x), p in rows[i].items()} for i in members]


def _part(rows: list[RoughRow], members: list[int]) -> list[RoughRow] | None:
    """The rows of a closed class, if it is small, and has errors and no parameters."""
    if not 1 < len(members) <= _MOST_RELATED:
        return None
    part = _restricted(rows, members)
    is_numeric = all(isinstance(p.value, mpq) for row in part for p in row.values())
    return part if is_numeric and any(p.error for row in part for p in row.values()) else None


def _classes(rows: list[RoughRow]) -> list[list[int]]:
    return graphs.closed_classes([[j for j, _ in row] for row in rows])


def _relate(rows: list[RoughRow]) -> tuple[bool, bool]:
    """Make near linear relations exact, in place, within each small closed class.

    Returns whether any were found, and whether the last class surely has no finite machine.
    """
    is_related = is_infinite = False
    for members in _classes(rows):
        if not (part := _part(rows, members)):
            continue
        is_plain, is_infinite = ruled_out(part)
        if not is_plain and (related := with_relations(part)):
            for i, row in zip(members, related, strict=True):
                rows[i] = {(members[j], x): p for (j, x), p in row.items()}
            is_related = True
    return is_related, is_infinite


def with_coincidences(states: Labels, rows: list[RoughRow]) -> tuple[list[RoughRow], list[str]]:
    """The rows, with near mergers and near linear relations made exact, and a sentence on each kind.

    Unlike `settled`, it always keeps the states.
    """
    lumping = NearLumping(rows)
    found = _merger(states, rows, lumping)
    is_related, _ = _relate(lumping.merged)
    return lumping.lifted(lumping.merged), found + [_RELATIONS] * is_related


def with_errors(
    field: Field,
    states: Labels,
    alphabet: Labels,
    rows: list[RoughRow],
    notes: list[str],
    slack: float = 0.0,
) -> Model:
    """The model of these rows, which keeps their errors and merges nothing."""
    errors = {
        (i, j, x): p.error for i, row in enumerate(rows) for (j, x), p in row.items() if p.error
    }
    model = assemble(field, states, alphabet, values_of(rows))
    rounding, blur = " ".join(notes) or None, blur_in(field, rows)
    return replace(model, rounding=rounding, errors=errors or None, slack=slack, blur=blur)


def _numbered(count: int) -> Labels:
    return Labels(f"S{i}" for i in range(count))


def slack_of(field: Field, rows: Sequence[RoughRow]) -> float:
    """The relative error of an ordinary entry, for `Model.slack`.

    It is the largest summed error of a row. So one tiny and rough entry does not make all others rough.
    """
    if field is not QQ:
        return 0.0
    weighted = max(sum(p.error for p in row.values()) for row in rows)
    return max(weighted, min(max(relative_errors(rows), default=0), DOUBLE.slack))


def blur_in(field: Field, rows: Sequence[RoughRow]) -> float:
    """The relative error of the floats within formulas, for `Model.blur`."""
    return 0.0 if field is QQ else max((p.blur for row in rows for p in row.values()), default=0.0)


def settled(
    field: Field, states: Labels, alphabet: Labels, rows: list[RoughRow], notes: list[str]
) -> Model:
    """The model of rows that sum to one, with coincidences that hold to within their errors made exact.

    `notes` say what has been done about rounding before.
    """
    if not _is_uncertain(rows):
        return with_errors(field, states, alphabet, rows, notes)
    slack = slack_of(field, rows)
    lumping = NearLumping(rows)
    merged, found = lumping.merged, _merger(states, rows, lumping)
    is_related, is_infinite = _relate(merged)
    found += [_RELATIONS] * is_related
    classes = _classes(merged)
    part = _part(merged, classes[0]) if len(classes) == 1 and not is_infinite else None
    is_hidden = part and any(len({x for _, x in row}) < len(row) for row in part)
    if part and is_hidden and (machine := near_beliefs(part).machine):
        # Its entries are rounded anew, which must not raise its dimension.
        if len(machine) <= _MOST_RELATED:
            machine = with_relations(machine) or machine
        return with_errors(
            field, _numbered(len(machine)), alphabet, machine, [*notes, _MACHINE], slack
        )
    if found or len(merged) < len(rows):
        rows = lumping.lifted(merged)
    found += [_largest_move(rows)] if found else []
    return with_errors(field, states, alphabet, rows, list(dict.fromkeys([*notes, *found])), slack)


def _reversal_errors(model: Model) -> dict[tuple[int, int, int], float]:
    """The errors of a reversal's entries, if some original entries are much rougher than the slack.

    A rough entry moves the stationary weights, and through them other entries. Otherwise this is empty.
    """
    original = model.original
    if not (original and original.errors and 0 < model.slack < _LARGEST_SLACK):
        return {}
    rows = rough_rows(original)
    if max(relative_errors(rows)) < 4 * model.slack or model.size > _MOST_RANKED:
        return {}
    drifts, errors = weight_drifts(rows), {}
    for i, j, x, p in (edge for edge in model.edges() if edge[3] != 1):
        own = sum(relative_errors([{(i, x): rows[j][i, x]}]))
        share = model.slack + own + 4 * float(abs(drifts[:, i] - drifts[:, j]).max())
        errors[i, j, x] = share * float(p)
    return errors


def rough_rows(model: Model) -> list[RoughRow]:
    """The rows of a model, with the errors that its entries may have, or else with its slack."""
    errors = model.errors or _reversal_errors(model)
    slack = model.slack if not errors and model.slack < _LARGEST_SLACK else 0.0
    rows: list[RoughRow] = [{} for _ in model.states]
    for i, j, x, p in model.edges():
        error = slack * float(p) if slack and p != 1 else errors.get((i, j, x), 0.0)
        rows[i][j, x] = Rough(p, error, blur=model.blur)
    return rows


def resettled(derived: Model) -> Model:
    """A model that was derived from rounded entries, with its own coincidences made exact."""
    return settled(QQ, derived.states, derived.alphabet, rough_rows(derived), [])


class Unmerged(NoExactForm):
    """Some states may differ only by rounding."""

    @staticmethod
    def of(kind: str) -> Unmerged:
        return Unmerged(
            f"the rounding of this model's floats may be all that keeps some of its {kind} states "
            "apart, and no change within that rounding was found to merge them; give its "
            "probabilities as fractions"
        )

    @staticmethod
    def in_a_copy() -> Unmerged:
        return Unmerged(
            "some states differ by less than the rounding of floats, and a model that was copied "
            "from a combination cannot tell if they really differ; make it again from its parts, "
            "or give their probabilities as fractions"
        )

    @staticmethod
    def within_formulas() -> Unmerged:
        return Unmerged(
            "at these values, the rounding of the floats within the formulas may be all that keeps "
            "some states apart; give those numbers as fractions"
        )


def with_beliefs_merged(
    model: Model, is_endless: bool, finite_machine: Callable[[], Model | None]
) -> Model | None:
    """A model within rounding of a settled one, if rounding alone keeps some of its causal states apart.

    This is the part of `settled` that can wait until those states are asked for, so it takes any size.
    With the entries taken as exact, `is_endless` says that Cμ is infinite, and `finite_machine` gives the
    ε-machine if that is finite.
    """
    rows = NearLumping(_restricted(rough_rows(model), model.closed_classes[0])).merged
    if not (shares := relative_errors(rows)):
        return None
    is_plain = is_infinite = False
    if is_endless and len(rows) <= _MOST_RANKED:
        is_plain, is_infinite = ruled_out(rows)
    if is_infinite:
        return None
    found = near_beliefs(rows)
    if machine := found.machine:
        return with_errors(
            QQ, _numbered(len(machine)), model.alphabet, machine, [_MACHINE], model.slack
        )
    if found.is_open and not is_endless and (exact := finite_machine()):
        near = resettled(replace(exact, states=_numbered(exact.size)))
        if near.lumped.size < exact.size:
            return replace(near, rounding=_MACHINE)
    may_merge = found.is_rounded and min(shares) < _LARGEST_SLACK
    if not may_merge and (not is_endless or is_plain or len(rows) <= _MOST_RELATED):
        return None
    related = with_relations(rows) if len(rows) <= _MOST_RELATED_LATER else None
    if not related or near_beliefs(related).is_rounded:
        raise Unmerged.of("causal")
    return with_errors(
        QQ, _numbered(len(related)), model.alphabet, related, [_RELATIONS], model.slack
    )


def _rough_weights(rows: list[RoughRow], weights: Vector, slack: float) -> RoughRow:
    drifts = abs(weight_drifts(rows)).max(axis=0) if len(rows) <= _MOST_RANKED else [0] * len(rows)
    return {i: Rough(weights[i], float(weights[i]) * (slack + 4 * x)) for i, x in enumerate(drifts)}


def with_mixed_states_merged(
    model: Model, finite_machine: Callable[[], tuple[Model, int] | None]
) -> Model | None:
    """The mixed states as a model that starts in its first state, if rounding alone keeps some of them apart.

    Transient ones may meet although no causal states do. `finite_machine` gives their machine with the
    entries taken as exact, and its start, if that is finite. The model is irreducible and lumped, since
    states that are alike would each be shaken in their own way.
    """
    rows = rough_rows(model)
    if not (shares := relative_errors(rows)):
        return None
    found = near_beliefs(rows, _rough_weights(rows, model.stationary, min(shares)))
    machine = found.machine
    if found.is_open and (exact := finite_machine()):
        lumping = NearLumping(rough_rows(exact[0]))
        if len(lumping.merged) < exact[0].size:
            order = dict.fromkeys([lumping.class_of[exact[1]], *range(len(lumping.merged))])
            machine = _restricted(lumping.merged, list(order))
    if machine:
        states = _numbered(len(machine))
        return with_errors(QQ, states, model.alphabet, machine, [_MIXED], model.slack)
    if found.is_rounded and min(shares) < _LARGEST_SLACK:
        raise Unmerged.of("mixed")
    return None
