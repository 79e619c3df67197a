"""Quantities as numpy functions."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from exactcm import budget
from exactcm.algebra.arrays import as_array
from exactcm.algebra.parsing import NAME, quoted, wrong_type
from exactcm.algebra.reading import parameter_name, read_together
from exactcm.api.base import whole_number
from exactcm.api.values.quantity import Quantity, amount_of
from exactcm.errors import InvalidInput
from exactcm.models.labels import listed
from exactcm.quantities.floats.arguments import Argument, rounded
from exactcm.quantities.floats.arrays import LEAST_TOLERANCE, TOLERANCE, ArrayFunction, common_shape
from exactcm.quantities.floats.rounding import Floats

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FLOATS = frozenset({float, np.float64})


def parameters(names: str | Iterable[str]) -> Any:
    """Plain sympy symbols: a tuple for "p q", and one symbol for "p"."""
    if not isinstance(names, Iterable):
        raise wrong_type(names, "names such as 'p q'")
    given = names.replace(",", " ").split() if isinstance(names, str) else names
    listing = list(budget.finite(given, "the names"))
    for name in listing or [""]:
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise InvalidInput(f"{quoted(name)} is not a name of letters, digits and underscores")
    symbols = tuple(sympy.Symbol(name) for name in listing)
    return (
        symbols[0] if isinstance(names, str) and len(symbols) == 1 and "," not in names else symbols
    )


def _as_argument(value: Any, name: str) -> Argument:
    """An array of floats if they all mean what was given, and otherwise one of rationals and floats."""
    try:
        array = as_array(value) if hasattr(value, "detach") else np.asarray(value)
    except ValueError as error:
        raise InvalidInput(f"the values of {name} do not form an array: {error}") from None
    kind = array.dtype.kind
    if kind == "f" and array.itemsize < 8:
        # Its type says how well it is known.
        return array
    if kind in "biuf" and array.itemsize <= 8:
        floats = array.astype(float, copy=False)
        is_listed = isinstance(value, list | tuple)
        if kind == "f" and not is_listed:
            return floats
        # numpy gives the items of a list one type, which may round them.
        kinds = set(map(type, np.asarray(value, dtype=object).flat)) if is_listed else {int}
        if kinds <= _FLOATS or (
            not kinds & {np.float16, np.float32} and not (np.abs(floats) >= 2**53).any()
        ):
            return floats

    def convert(item: Any) -> Any:
        if isinstance(item, float | np.floating):
            if not np.isfinite(item):
                return float(item)
            if isinstance(item, np.longdouble):
                item = float(item) if float(item) == item else Fraction(*item.as_integer_ratio())
            if not isinstance(item, Fraction):
                return item
        field, [number] = read_together([item])
        if field.names:
            raise InvalidInput(f"the values of {name} must be numbers, not {quoted(item)}")
        if field.has_irrationals:
            raise InvalidInput(
                f"{quoted(item)} is irrational; pass it as a float, or use subs() for {name}"
            )
        return number

    items = np.asarray(value, dtype=object) if isinstance(value, list | tuple) else array
    return np.fromiter(map(convert, items.flat), object, items.size).reshape(items.shape)


def as_floats(value: Any, name: str) -> Floats:
    """Values as their nearest floats, for the axis of a plot."""
    return rounded(_as_argument(value, name))


def _tolerance(value: Any) -> float:
    number = (
        as_floats(value, "tolerance")
        if isinstance(value, Real | Decimal | str | sympy.Number)
        else None
    )
    if number is None or isinstance(value, bool) or not LEAST_TOLERANCE <= number < np.inf:
        raise InvalidInput(
            f"tolerance must be a finite number, at least {LEAST_TOLERANCE}, not "
            f"{quoted(value)}; for more digits, use subs() and evalf()"
        )
    return float(number)


class NumpyFunction:
    """What `cm.lambdify` returns. It can be pickled, and called from several threads."""

    def __init__(self, function: ArrayFunction, titles: str, single: bool) -> None:
        self._function, self._titles, self._single = function, titles, single

    def __repr__(self) -> str:
        return f"<numpy function ({', '.join(self._function.names)}) -> {self._titles}>"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        function = self._function
        names = function.names
        if keywords or len(arguments) != len(names):
            given = dict(zip(names, arguments, strict=False)) | keywords
            if len(arguments) + len(keywords) != len(names) or set(given) != set(names):
                raise InvalidInput(f"expected one value for each of: {listed(names) or 'nothing'}")
            arguments = tuple(given[name] for name in names)
        if function.program and _FLOATS.issuperset(map(type, arguments)):
            found = function.program.at_point(map(float, arguments), function.tolerance)
            if found is not None:
                return np.float64(found[0]) if self._single else list(map(np.float64, found))
        try:
            arrays = list(map(_as_argument, arguments, names))
            common_shape(arrays)
        except ValueError as error:
            raise InvalidInput(str(error)) from None
        values, causes = function.evaluate(arrays)
        warn(values, causes)
        return self._packed(values)

    def _packed(self, values: Floats) -> Any:
        return values[0][()] if self._single else [value[()] for value in values]


def warn(values: Floats, causes: list[str]) -> None:
    """One warning for all points that have no value."""
    if causes:
        missing = np.isnan(values).any(axis=0)
        reasons = sorted(set(causes))
        warnings.warn(
            f"NaN at {np.count_nonzero(missing):,} of {missing.size:,} points, where there is no "
            f"valid ergodic model, or no value: {'; '.join(reasons[:3])}{'; and more' * (len(reasons) > 3)}",
            RuntimeWarning,
            stacklevel=3,
        )


def lambdify(parameters: Any, quantity_or_list: Any, tolerance: Any = TOLERANCE) -> NumpyFunction:
    """A numpy function of the parameters that broadcasts, and is within `tolerance` at every valid point.

    Above 100, the tolerance grows in proportion to the value. Exact arguments are not rounded. Rounding
    errors are bounded, and the error of the rules that sum an infinite series is estimated.
    A list of quantities gives a list of arrays, and shares the work. Where there is no valid ergodic
    model the value is NaN, with one warning.

    >>> cm.lambdify("p q", cm.catalog.sns().entropy_rate())([0.5, 1], 0.5).round(6)
    array([0.677867, 0.666667])
    """
    if isinstance(parameters, str):
        parameters = parameters.replace(",", " ").split()
    names = tuple(
        map(parameter_name, parameters if isinstance(parameters, Iterable) else [parameters])
    )
    if len(set(names)) != len(names):
        raise InvalidInput(f"a parameter is listed twice among {listed(names)}")
    single = not isinstance(quantity_or_list, list | tuple)
    given = [quantity_or_list] if single else quantity_or_list
    amounts = tuple(map(amount_of, given))
    if missing := [name for amount in amounts for name in amount.field.names if name not in names]:
        raise InvalidInput(
            f"the quantity also has the parameters {listed(dict.fromkeys(missing))}; list them, or use subs()"
        )
    titles = ", ".join(x._name.text if isinstance(x, Quantity) else "value" for x in given)
    return NumpyFunction(ArrayFunction(names, amounts, _tolerance(tolerance)), titles, single)


def sweep(
    quantities: Any,
    grid: Mapping[Any, Any],
    executor: Executor | None = None,
    progress: bool | None = None,
    chunk: int | None = None,
    tolerance: Any = TOLERANCE,
) -> Any:
    """What `lambdify` gives on every combination of the values, with one axis for each parameter.

    A single value adds no axis. `executor` is any `concurrent.futures.Executor`, and `chunk` the
    points to a task. The progress bar shows in a terminal or a notebook, or as `progress` says.

    >>> cm.sweep(cm.catalog.sns().entropy_rate(), {"p": [0.2, 0.5, 1], "q": [0.5, 1]}).shape
    (3, 2)
    """
    if not isinstance(grid, Mapping) or not grid:
        raise InvalidInput("the grid must map each parameter to its values")
    if executor is not None and (
        not hasattr(executor, "submit") or hasattr(executor, "get_executor")
    ):
        raise InvalidInput(
            "executor must be a concurrent.futures.Executor; for Dask, pass client.get_executor()"
        )
    function = lambdify(list(grid), quantities, tolerance)
    arrays = [_as_argument(values, parameter_name(key)) for key, values in grid.items()]
    if any(array.ndim > 1 for array in arrays):
        raise InvalidInput(
            "each parameter takes one list of values; for other shapes, use lambdify"
        )
    size = None if chunk is None else whole_number(chunk, "chunk", 1)
    from exactcm.quantities.floats.sweeps import swept  # executors are slow to import

    values, causes = swept(
        function._function, [a.reshape(-1) for a in arrays], executor, progress, size
    )
    warn(values, causes)
    return function._packed(values.reshape(len(values), *(len(a) for a in arrays if a.ndim)))
