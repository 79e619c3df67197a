"""Results that are computed once.

A result that no limit touched is kept for good. One that met a limit on size, and the finding that a
model has no exact form, are kept until some limit is raised. What met a timeout is not kept.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from exactcm import budget
from exactcm.errors import NoExactForm

T = TypeVar("T")

_FOR_NOW = ", for now"


def _for_now(key: Hashable) -> Hashable:
    # The attributes of an object must have strings for keys.
    return key + _FOR_NOW if isinstance(key, str) else (key, _FOR_NOW)


def remembered(store: dict[Any, Any], key: Hashable, compute: Callable[[], T]) -> T:
    """`store[key]`, computed if need be."""
    if key in store:
        return store[key]
    refusals = budget.refusals
    limits, outcome = store.get(_for_now(key), (None, None))
    if limits and all(map(operator.le, budget.current(), limits)):
        refusals.of_size += 1
    else:
        sizes, timeouts = refusals.of_size, refusals.of_time
        try:
            outcome = compute()
        except NoExactForm as error:
            outcome = error
            refusals.of_size += 1
        if timeouts == refusals.of_time:
            if sizes == refusals.of_size:
                return store.setdefault(key, outcome)
            store[_for_now(key)] = budget.current(), outcome
    if isinstance(outcome, NoExactForm):
        raise outcome.with_traceback(None)
    return outcome


class cached(Generic[T]):
    """Like `functools.cached_property`, without the lock that Python 3.11 shares between objects."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return remembered(vars(instance), self._function.__name__, lambda: self._function(instance))


class Caching:
    """A base for classes with cached attributes. A pickle leaves them out, and they are computed again."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {
            name: x
            for name, x in vars(self).items()
            if not isinstance(getattr(kind, name.removesuffix(_FOR_NOW), None), cached)
        }


class Memoising(Caching):
    """A base for objects about which other modules derive things."""

    def memo(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """`derive(self, *arguments)`, kept with this object so that all callers share it."""
        return remembered(self._derived, (derive, *arguments), lambda: derive(self, *arguments))

    @cached
    def _derived(self) -> dict[Hashable, Any]:
        return {}
