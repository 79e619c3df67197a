"""Limits on size and time, so that hard input gets a refusal and never a hang."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from exactcm.errors import InvalidInput, LimitExceeded, OutOfTime, TooLarge, Undecided

T = TypeVar("T")
U = TypeVar("U")


class Limits(NamedTuple):
    """The limits in force. docs/limits.md says what each one bounds."""

    seconds: float = 60.0
    search_seconds: float = 5.0
    states: int = 200_000
    hidden_states: int = 2_000
    block: int = 12
    bits: int = 50_000_000
    terms: int = 1_000_000
    degree: int = 100_000
    digits: int = 100_000
    length: int = 10_000_000


_QUIET_SECONDS = 2.0
#: Of a stage's time, what must have passed before its pace means anything.
_SHARE_TO_JUDGE = 0.01
#: How many stages' time is shared among the terms of one sum.
_SHARED = 3
_FEW_STEPS = 1_000
_PRINTING_SECONDS = 0.5
_REFRESH_SECONDS = 0.25
_DEFAULTS = Limits()
_in_force: ContextVar[Limits] = ContextVar("limits", default=_DEFAULTS)
current = _in_force.get
#: The thread's CPU time at which `one_stage` ends.
_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextmanager
def limits(**changes: Any) -> Iterator[Limits]:
    """Change limits inside a `with` block, in this thread: `with cm.limits(seconds=600): ...`."""
    for name, value in changes.items():
        if name not in Limits._fields:
            raise InvalidInput(f"no limit is named {name!r}; they are {', '.join(Limits._fields)}")
        if not isinstance(value, int | float) or not value > 0:
            raise InvalidInput(f"the limit {name!r} must be a positive number, not {value!r}")
    token = _in_force.set(current()._replace(**changes))
    try:
        yield current()
    finally:
        _in_force.reset(token)


class _Refusals(threading.local):
    """How often this thread has met a limit. A result that met one may not be kept for good."""

    of_size = 0
    of_time = 0


refusals = _Refusals()


def lowered(**changes: float) -> AbstractContextManager[Limits]:
    """As `limits`, but no limit is raised."""
    return limits(**{name: min(x, getattr(current(), name)) for name, x in changes.items()})


@contextmanager
def one_stage() -> Iterator[None]:
    """The clocks inside share one allowance of `seconds`, for work that is many short passes."""
    token = _deadline.set(min(_deadline.get(), time.thread_time() + current().seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def _passing(name: str, what: str) -> str:
    return (
        f"{what} would pass the limit {name}={getattr(current(), name):,}; "
        f"raise it inside `with cm.limits({name}=...)`"
    )


def out_of_time(name: str, what: str) -> OutOfTime:
    """The error for work whose time has run out. It names the limit, and how to raise it."""
    refusals.of_time += 1
    return OutOfTime(_passing(name, what))


def require(name: str, amount: float, what: str) -> None:
    """Refuse work whose estimated size is above the named limit."""
    if amount > getattr(current(), name):
        refusals.of_size += 1
        raise TooLarge(_passing(name, what))


def finite(items: Iterable[T], what: str) -> Iterable[T]:
    """The items, refused if a range or an iterator goes on past the limit on length."""
    if isinstance(items, Sized) and not isinstance(items, range):
        return items
    first = list(islice(items, int(min(current().length, sys.maxsize - 1)) + 1))
    require("length", len(first), what)
    return first


@contextmanager
def allocating(advice: str = "split the batch") -> Iterator[None]:
    """Around work on data of a size that the user chose, which the limits allow but the machine may not."""
    try:
        yield
    except MemoryError:
        raise LimitExceeded(f"the data do not fit in memory; {advice}") from None


def met_a_limit() -> Callable[[], bool]:
    """A function that says whether this thread has met a limit since this call."""
    before = refusals.of_size, refusals.of_time
    return lambda: before != (refusals.of_size, refusals.of_time)


class Clock:
    """An allowance of this thread's CPU time for one stage of work, so that a busy machine changes nothing.

    Long loops call `check`, which also shows their progress.
    """

    def __init__(self, what: str, limit: str | None = "seconds") -> None:
        self._what = what
        self._limit = limit
        self._allowed = getattr(current(), limit) if limit else math.inf
        self._start = time.thread_time()
        if limit == "seconds":
            self._allowed = min(self._allowed, _deadline.get() - self._start)
        # Time on the wall is cheaper to read, and never runs slower.
        self._next = time.monotonic() + min(self._allowed, _QUIET_SECONDS)
        # The bar closes when it is dropped. A finaliser here could swallow a Ctrl-C.
        self._bar: Any = None

    @property
    def remaining(self) -> float:
        return float(self._start + self._allowed - time.thread_time())

    def check_pace(self, done: int, total: int) -> None:
        """Stop now if the time must run out, for steps that get no quicker."""
        spent = self._allowed - self.remaining
        if self._limit and spent > self._allowed * max(done / total, _SHARE_TO_JUDGE):
            raise out_of_time(self._limit, self._what)

    def check(self, done: int | None = None, total: int | None = None) -> None:
        now = time.monotonic()
        if now < self._next:
            return
        self._next = now + min(_REFRESH_SECONDS, self.remaining)
        if self._limit and self.remaining <= 0:
            self._bar = None
            raise out_of_time(self._limit, self._what)
        if (spent := time.thread_time() - self._start) < _QUIET_SECONDS:
            return
        if self._bar is None:
            self._bar = progress_bar(self._what, None, "{desc}")
        steps = (
            "" if done is None else f", {done:,}" if total is None else f", {done:,} of {total:,}"
        )
        bound = f" of at most {self._allowed:g} s" if self._limit else ""
        self._bar.set_description_str(f"{self._what}{steps}: {spent:.0f} s{bound}")


def progress_bar(
    what: str, total: int | None, layout: str | None = None, show: bool | None = None
) -> Any:
    """A bar on standard error that vanishes when closed. By default, only in a terminal or a notebook."""
    from tqdm import tqdm  # most runs never need it, and it is slow to import

    hidden = (False if "ipykernel" in sys.modules else None) if show is None else not show
    return tqdm(desc=what, total=total, bar_format=layout, leave=False, disable=hidden)


def timed(items: Iterable[T], what: str) -> Iterator[T]:
    """The items, for as long as one stage may take."""
    clock = Clock(what)
    for done, item in enumerate(items):
        clock.check(done)
        yield item


def timed_if_many(items: Collection[T], what: str) -> Iterable[T]:
    """`timed` for steps so cheap that a few are not worth a clock, such as a pass over the states."""
    return timed(items, what) if len(items) > _FEW_STEPS else items


def paced(items: Collection[T], what: str) -> Iterator[T]:
    """`timed` for steps that get no quicker. It stops as soon as it is clear that the time must run out."""
    clock = Clock(what)
    for done, item in enumerate(items):
        clock.check(done, len(items))
        if done:
            clock.check_pace(done, len(items))
        yield item


def sharing(compute: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """The result for each item, for work that takes all the time it gets. Many get no more than a few would."""
    if len(items) <= _SHARED:
        return list(map(compute, items))
    allowed = {name: getattr(current(), name) for name in ("seconds", "search_seconds")}
    start, results = time.thread_time(), []
    for done, item in enumerate(items):
        spent, left = time.thread_time() - start, len(items) - done
        shares = {k: max((_SHARED * x - spent) / left, x / len(items)) for k, x in allowed.items()}
        with lowered(**shares):
            results.append(compute(item))
    return results


def tracked(items: Sequence[T], what: str) -> Iterator[T]:
    """The items, with their progress shown if they take long. Each has limits of its own."""
    clock = Clock(what, None)
    for done, item in enumerate(items):
        clock.check(done, len(items))
        yield item


def quickly(compute: Callable[[], T], promising: bool = True) -> T | None:
    """The result if it takes a moment, for printing."""
    if not promising:
        return None
    try:
        with lowered(seconds=_PRINTING_SECONDS, search_seconds=_PRINTING_SECONDS, terms=5_000):
            return compute()
    except Undecided:
        return None
