"""Attributes that are computed once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from exactcm import budget
from exactcm.errors import Undecided

T = TypeVar("T")


class cached(Generic[T]):
    """Like `functools.cached_property`, without the lock that Python 3.11 shares between objects.

    A spent budget is remembered too, until the limits change, so that it is spent only once.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        name, store = self._function.__name__, instance.__dict__
        limits, error = store.get(f"{name} failed", (None, None))
        if limits == budget.current():
            raise error
        try:
            value: T = store.setdefault(name, self._function(instance))
        except Undecided as failure:
            store[f"{name} failed"] = budget.current(), failure
            raise
        return value
