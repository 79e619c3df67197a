"""What every public object shares: it is immutable, and it prints well and quickly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra.expressions import approximately, to_sympy
from exactcm.algebra.fields import Field, Scalar
from exactcm.algebra.parsing import quoted
from exactcm.algebra.reading import parameter_name
from exactcm.algebra.sparse import Matrix
from exactcm.budget import quickly
from exactcm.caching import Caching
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.models.labels import Labels, listed
from exactcm.render import document, notation
from exactcm.render.diagrams.describing import Subject, notebook_html
from exactcm.render.document import Block, Inline, Table
from exactcm.render.printers import unambiguous

MOST_ROWS = 24
_LARGEST_PRINTED_VALUE = 60


class Result(Caching):
    """The base of every public object: it is immutable, pickles, and prints as text, HTML and LaTeX.

    A subclass describes itself in blocks. A brief description starts no long computation.
    """

    #: numpy and sympy leave arithmetic with these objects to them, and do not round them to floats.
    __array_ufunc__ = None
    _op_priority = 100.0

    def __init__(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} objects are immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} objects are immutable")

    def _describe(self, brief: bool) -> list[Block]:
        raise NotImplementedError

    _assumed: tuple[str, ...] = ()

    @property
    def _assumptions(self) -> tuple[str, ...]:
        """What the result takes on trust. Every display of it says so."""
        return self._assumed

    def _shown(self, brief: bool, taken: Iterable[str] = ()) -> list[Block]:
        """The description, with its formulas in short form. Their parts get no name that is `taken`."""
        blocks = [*self._describe(brief), *map(document.Paragraph, self._assumptions)]
        shorten = partial(short_blocks, blocks, [*taken, *parameter_names(self)])
        return (quickly(shorten) if brief else shorten()) or blocks

    @property
    def _drawn(self) -> Subject | None:
        return None

    def _math(self) -> str:
        """The whole object, for math mode."""
        return document.as_math(self._shown(brief=False))

    def _fragment(self) -> str:
        """What `cm.latex` gives."""
        return self._math()

    def __repr__(self) -> str:
        return document.as_text(self._shown(brief=True))

    @unambiguous
    def _repr_html_(self) -> str:
        picture = self._drawn and notebook_html(self._drawn)
        return picture or document.as_html(self._shown(brief=True))

    @unambiguous
    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {document.as_math(self._shown(brief=True))}$"

    @unambiguous
    def _latex(self, printer: Any) -> str:
        return self._math()


def parameter_names(*values: Any) -> list[str]:
    """Those of results and of sympy expressions."""
    found = (
        x.free_symbols if isinstance(x, sympy.Basic) else getattr(x, "parameters", ())
        for x in values
    )
    return [x.name for symbols in found for x in symbols]


def short_blocks(blocks: list[Block], taken: Iterable[str]) -> list[Block]:
    """With formulas in short form, whose parts get no name that is `taken`."""
    from exactcm.render.formulas.shortening import in_short_form  # most runs print no formula

    return list(in_short_form(blocks, taken))


def shown(field: Field, value: Scalar, brief: bool) -> Inline:
    """An exact value for display. A brief display shortens one that is long."""
    if not brief or field.size(value) <= (_LARGEST_PRINTED_VALUE if field.names else 8):
        return to_sympy(field, value)
    if field.number(value) is None:
        return f"a formula of {field.size(value):,} terms"
    return notation.joined(notation.APPROXIMATELY, approximately(field, value, 15))


def assumed_by(*values: Any) -> tuple[str, ...]:
    """What any of these results takes on trust, each thing once."""
    return tuple({text: 0 for x in values if isinstance(x, Result) for text in x._assumptions})


def sympy_matrix(field: Field, matrix: Matrix) -> sympy.Matrix:
    budget.require("hidden_states", len(matrix), "a dense sympy matrix")
    result = sympy.zeros(len(matrix))
    for i, row in enumerate(budget.timed(matrix, "writing a matrix")):
        for j, value in row.items():
            result[i, j] = to_sympy(field, value)
    return result


def table(
    header: list[Inline], count: int, rows: Iterator[list[Inline]], brief: bool
) -> list[Block]:
    """A brief table stops after its first rows."""
    if not brief or count <= MOST_ROWS:
        return [Table(header, list(rows))]
    first = [next(rows) for _ in range(MOST_ROWS // 2)]
    return [Table(header, first), document.Paragraph(f"  and {count - len(first):,} more rows")]


def model_title(
    lead: str, field: Field, rounding: str | None = None, link: str = "and"
) -> list[Any]:
    """The first line of a model's display: what it is, its parameters, and what was done about rounding."""
    parameters = (
        [f", {link} parameters ", *notation.separated(field.symbols)] if field.names else []
    )
    return [lead, *parameters, *([f". {rounding[:-1]}"] if rounding else [])]


def parameter_values(
    field: Field, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    """From `subs(p=...)`, `subs({p: ...})` or `subs(p, ...)`."""
    try:
        given = dict([arguments] if len(arguments) == 2 else arguments[0] if arguments else ())
    except (TypeError, ValueError):
        given = None
    if given is None or len(arguments) > 2:
        raise InvalidInput(
            "subs takes keywords, a mapping from parameters to values, or one such pair"
        )
    values = {parameter_name(key): value for key, value in given.items()} | keywords
    for name in values:
        if name not in field.names:
            known = (
                f"the parameters are {listed(field.names)}"
                if field.names
                else "there are no parameters"
            )
            raise InvalidModel(f"there is no parameter {quoted(name)}; {known}")
    return values


def require_numbers(field: Field, subject: str = "the model") -> None:
    """Refuse parameters where only numbers will do."""
    if field.names:
        raise InvalidInput(
            f"{subject} has the parameters {listed(field.names)}; give them values, as in subs({field.names[0]}='1/2')"
        )


def drawn(value: Any) -> Subject | None:
    """The model or machine that a diagram of the value shows, if it has one."""
    return value._drawn if isinstance(value, Result) else None


def whole_number(value: Any, what: str, least: int = 0) -> int:
    """The argument as an int, or an error that names it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InvalidInput(f"{what} must be a whole number, at least {least}, not {quoted(value)}")
    return int(value)


def item_at(items: tuple[Any, ...], index: Any) -> Any:
    """`items[index]`, for a result that is a sequence."""
    try:
        return items[index]
    except TypeError:
        raise InvalidInput(
            f"this result is a sequence: give a position from 0, or a slice, not {quoted(index)}"
        ) from None


def generator_from(seed: Any) -> np.random.Generator:
    """numpy's generator for a seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"cannot use that seed: {error}") from None


class WordText(str):
    """A word as text that `probability` reads back. `symbols` holds its symbols."""

    symbols: tuple[Any, ...]

    @staticmethod
    def of(positions: tuple[int, ...], alphabet: Labels) -> WordText:
        """From positions in the alphabet."""
        symbols = tuple(alphabet[x] for x in positions)
        word = WordText(
            (" " if any(len(text) != 1 for text in alphabet.position) else "").join(
                map(str, symbols)
            )
        )
        word.symbols = symbols
        return word


class Distribution(Result, Mapping[Any, sympy.Expr]):
    """Probabilities by label. Labels are matched by their text, and values are converted on demand."""

    _field: Field
    _labels: Labels
    _values: Mapping[int, Scalar]
    _kind: str

    def __init__(
        self,
        field: Field,
        labels: Labels,
        values: Mapping[int, Scalar],
        kind: str = "state",
        assumed: tuple[str, ...] = (),
    ) -> None:
        super().__init__(_field=field, _labels=labels, _values=values, _kind=kind, _assumed=assumed)

    def __getitem__(self, label: Any) -> sympy.Expr:
        if (place := self._labels.place(label)) is None:
            raise KeyError(label)
        return to_sympy(self._field, self._values.get(place, self._field.zero))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        """The probabilities in order: floats, or exact values with parameters or `dtype=object`."""
        field = self._field
        numbers: list[Any] = [
            field.number(self._values.get(i, field.zero)) for i in range(len(self))
        ]
        if None in numbers or np.dtype(dtype) == object:
            return np.array(list(self.values()), dtype=object if dtype is None else dtype)
        return np.array(list(map(float, numbers)), dtype=dtype)

    def _describe(self, brief: bool) -> list[Block]:
        rows: Iterator[list[Inline]] = (
            [
                notation.state(label) if self._kind != "word" else str(label),
                shown(self._field, self._values.get(i, self._field.zero), brief),
            ]
            for i, label in enumerate(self._labels)
        )
        if not self._labels:
            return [
                document.Paragraph(
                    f"No single {self._kind} has a weight: it all lies in infinite families."
                )
            ]
        return table([self._kind, "probability"], len(self), rows, brief)
