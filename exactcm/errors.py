"""Every error that the package raises on purpose."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """The base of all of the package's errors."""


class InvalidInput(Error, ValueError):
    """A word, pattern, formula, file or option that cannot be understood."""


class InvalidModel(InvalidInput):
    """Numbers or names that do not make a hidden Markov model."""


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
