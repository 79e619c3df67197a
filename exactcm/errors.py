"""Every error that the package raises on purpose."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class Error(Exception):
    """The base of all of the package's errors."""


class MissingExtra(Error, ImportError):
    """An optional package is not installed."""


class InvalidInput(Error, ValueError):
    """A word, pattern, formula, file or option that cannot be understood."""


class InvalidModel(InvalidInput):
    """Numbers or names that do not make a hidden Markov model."""


class NoValue(InvalidModel):
    """The model is valid, but a quotient or a fractional power is not defined at those values."""


class NoDerivative(NoValue):
    """The quantity jumps at those values, as Cμ does where causal states merge, or it is infinite."""


class NotErgodic(Error):
    """The model has several closed classes, so it is not one stationary process."""

    def __init__(self, message: str, classes: tuple[tuple[Any, ...], ...] = ()) -> None:
        super().__init__(message)
        self.classes = classes


class Undecided(Error):
    """The engine cannot tell within its budget. `enclosure` is the best one found, if any."""

    def __init__(self, message: str, enclosure: tuple[Any, Any] | None = None) -> None:
        super().__init__(message)
        self.enclosure = enclosure


class LimitExceeded(Undecided):
    """The work would pass one of the limits of `exactcm.limits`."""


class NoExactForm(Undecided):
    """The model is not of the form that a method needs. Only this may choose another method."""


class UnknownLimit(NoExactForm):
    """No method is known for a limit or a series there, and so none for a derivative at an edge."""


class TooLarge(LimitExceeded, NoExactForm):
    """A limit on size or on steps. Under the same limits it is met again, on any machine."""


class OutOfTime(LimitExceeded):
    """The CPU time ran out. That says nothing about the model, so it is never remembered."""


class Indeterminate(Undecided):
    """Infinity less infinity, or zero times infinity."""


class NeverPositive(InvalidModel):
    """The model has no generic form. It may still be valid where some probabilities are zero."""

    def __init__(
        self, message: str = "there are no parameter values at which all probabilities are positive"
    ) -> None:
        super().__init__(message)


class Undefined(Error, ZeroDivisionError):
    """A function has no real value at the values that were put in. Callers treat it as a pole."""


class Flaw(Error):
    """A step of a certificate's argument does not hold."""


def need(condition: object, claim: str) -> None:
    """Reject a certificate unless the condition holds."""
    if not condition:
        raise Flaw(f"it is not true that {claim}")


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Around work on another number than the one asked for. Its bounds stay out of `enclosure`."""
    try:
        yield
    except Undecided as error:
        if error.enclosure is None:
            raise
        raise type(error)(f"{subject}: {error}") from None


def library(name: str, purpose: str) -> Any:
    """A module of an optional package, or an error that says how to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise MissingExtra(f"{purpose} needs {package}: pip install {package} ({error})") from None
