"""Models with groups of identical states, lumped exactly, so that a size may be a symbol."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from gmpy2 import mpq

from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import Substitution, field_for, read
from exactcm.algebra.rounded import Rough
from exactcm.algebra.rounded_values import RoundedSubstitution
from exactcm.errors import InvalidModel
from exactcm.models import building
from exactcm.models.entries import Entries, advising, distribution, located, shown
from exactcm.models.labels import Labels
from exactcm.models.matrices import edge_list, labels_of
from exactcm.models.model import Model
from exactcm.models.rounding import settled
from exactcm.quantities.sources import WholeNumber


class Requirement(NamedTuple):
    """A weight, a size or a probability that the model no longer shows, and that must still be valid."""

    name: str
    value: Scalar
    cause: str = ""

    @property
    def slack(self) -> Scalar:
        """It must not be negative."""
        return self.value - isinstance(self.name, WholeNumber)


def _open(field: Field, requirements: Iterable[Requirement]) -> Iterator[Requirement]:
    """Those that depend on parameters. The others are checked."""
    for item in requirements:
        if (x := field.number(item.value)) is None:
            yield item
        elif isinstance(item.name, WholeNumber) and (
            x < 1 or (field.constant(item.value) or mpq(1, 2)) % 1
        ):
            raise InvalidModel(
                f"{item.name} must be a positive whole number, not {shown(field, item.value)}"
            )
        elif x < 0:
            raise InvalidModel(
                f"{item.name} would be {shown(field, item.value)}, which is negative{item.cause}"
            )


def substituted(
    requirements: Iterable[Requirement], field: Field, values: Mapping[str, Any]
) -> tuple[Requirement, ...]:
    """What is still required at other values of the parameters. Raises InvalidModel if one fails."""
    if not requirements:
        return ()
    move = (
        RoundedSubstitution(field, values).exact
        if field.has_irrationals
        else Substitution.of(field, values)
    )
    try:
        return tuple(_open(move.target, (x._replace(value=move(x.value)) for x in requirements)))
    except ZeroDivisionError:
        raise InvalidModel(
            "a weight, the size of a group or a probability within it would be undefined"
        ) from None


def from_groups(sizes: Any, edges: Any, stay: Any) -> tuple[Model, tuple[Requirement, ...]]:
    """All members of a group have the same total into each group, so each group is one state."""
    sizes, stay = (x if labels_of(x) is None else dict(x.items()) for x in (sizes, stay))
    stay = stay or {}
    if not isinstance(sizes, Mapping) or not isinstance(stay, Mapping):
        raise InvalidModel(
            "sizes must map groups to their sizes, and stay must map groups to symbols"
        )
    listing = edge_list(edges)
    states = Labels.of([edge[0] for edge in listing] + [edge[1] for edge in listing] + list(stay))
    alphabet = Labels.of([edge[2] for edge in listing] + list(stay.values())).ordered()
    names = building.edge_names(states, alphabet)
    table = Entries(building.edge_entries(listing, states, alphabet), names)
    readings = {}
    for group, size in sizes.items():
        with located(f"the size of group {quoted(group)}"):
            readings[states.find(group, "group")] = read(size)
    field = field_for([*table.readings, *readings.values()])
    counts = {index: reading.value(field) for index, reading in readings.items()}
    sized = (
        Requirement(WholeNumber(f"the size of group {quoted(str(states[i]))}"), n)
        for i, n in counts.items()
    )
    requirements = list(_open(field, sized))
    each = table.rows(field, len(states))
    rows = [
        {
            (j, x): p * Rough(counts[j] - int(i == j)) if j in counts else p
            for (j, x), p in row.items()
        }
        for i, row in enumerate(each)
    ]
    for group, symbol in stay.items():
        index = states.position[str(group)]
        rest = sum((-p for p in rows[index].values()), Rough(field.one))
        if (left := field.constant(rest.value)) and -rest.error <= left <= rest.error / 1000:
            continue  # the moves sum to 1, but for their rounding
        name = f"the probability that a member of {quoted(group)} stays"
        requirements += _open(
            field, [Requirement(name, rest.value, cause=": its moves sum to more than 1")]
        )
        key = (index, alphabet.position[str(symbol)])
        rows[index][key] = rows[index].get(key, Rough(field.zero)) + rest
    rows = [{key: p for key, p in row.items() if p} for row in rows]
    # The lumped model does not show the moves within a group.
    inner = (
        (i, j, x, p.value)
        for i, row in enumerate(each)
        for (j, x), p in row.items()
        if i == j and i in counts
    )
    requirements += _open(
        field, (Requirement(building.edge_name(states, alphabet, *e[:3]), e[3]) for e in inner)
    )
    with advising("; `stay` gives a group the rest"):
        rows = [distribution(field, states, i, row, names, False) for i, row in enumerate(rows)]
    return settled(field, states, alphabet, rows, []), tuple(requirements)
