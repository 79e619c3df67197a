"""The options by which a command is given a model."""

from __future__ import annotations

import argparse
import inspect
from pathlib import Path
from typing import Any

from exactcm import catalog
from exactcm.algebra.parsing import quoted
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.intervals import IntervalModel
from exactcm.api.processes.model import HMM
from exactcm.api.processes.renewal import Renewal
from exactcm.api.processes.transducer import Transducer
from exactcm.errors import InvalidInput, InvalidModel
from exactcm.files.models import load
from exactcm.models.labels import listed

#: What a command can be given.
Given = HMM | IntervalModel | Transducer | GeneralisedHMM

#: The catalog's channels and generalised models are not among its `names`.
_BUILDERS = {name: catalog.get(name) for name in catalog.names()} | {
    name: build
    for name, build in inspect.getmembers(catalog, inspect.isfunction)
    if build.__annotations__.get("return") in ("Transducer", "GeneralisedHMM") and name[0] != "_"
}
_NAMES = ", ".join(_BUILDERS)
_FILE_OPTIONS = ("normalize", "encoding", "convention", "name")


def add_model(parser: argparse.ArgumentParser) -> None:
    option, models = parser.add_argument, f"a model file, or one of: {_NAMES}"
    option("model", metavar="MODEL", nargs="?", help=models)
    option("--law", help="in place of MODEL, a renewal process with this law in n or t")
    setting = "give a parameter a value, such as p=1/3"
    option("--set", action="append", default=[], metavar="NAME=VALUE", help=setting)
    option(
        "--normalize",
        action="store_true",
        default=None,
        help="scale each row of a file to sum to one",
    )
    option("--encoding", help="the encoding of a file (default: utf-8)")
    sums = "whether the rows or the columns of a matrix sum to one (default: row)"
    option("--convention", choices=("row", "column"), help=sums)
    option("--name", help="the sheet or the array of a file that has several")


def _settings(arguments: argparse.Namespace) -> dict[str, str]:
    values: dict[str, str] = {}
    for setting in arguments.set:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or name in values:
            raise InvalidInput(f"--set takes NAME=VALUE, once for each name, not {quoted(setting)}")
        values[name] = value
    return values


def _built(name: str, values: dict[str, str], options: dict[str, Any]) -> tuple[Given, set[str]]:
    """A catalog model or a file's, and the settings that it took as arguments."""
    if name in _BUILDERS:
        known = inspect.signature(_BUILDERS[name]).parameters
        own = {key: _like(known[key].default, values[key]) for key in known if key in values}
        return _BUILDERS[name](**own), set(own)
    if not Path(name).exists():
        raise InvalidInput(f"{quoted(name)} is neither a file nor a catalog name ({_NAMES})")
    return load(name, **options), set()


def models_from(arguments: argparse.Namespace, *others: str) -> list[Given]:
    """The model that the arguments name, and any others. Each gets the values of `--set` that it has a name for."""
    values, law = _settings(arguments), arguments.law
    if law is not None and arguments.model is not None:
        raise InvalidInput("give either a model or --law, and not both")
    names = ["sns" if arguments.model is None else arguments.model] * (law is None) + [*others]
    options = {key: x for key in _FILE_OPTIONS if (x := getattr(arguments, key)) is not None}
    if options and all(name in _BUILDERS for name in names):
        given = f"{quoted(names[0])} is a catalog name" if law is None else "--law gives none"
        raise InvalidInput(f"--{next(iter(options))} is for a file, and {given}")
    found = [] if law is None else [(Renewal(law), set[str]())]
    built: list[tuple[Given, set[str]]] = [*found, *(_built(x, values, options) for x in names)]
    known = [{x.name for x in model.parameters} - taken for model, taken in built]
    usable = set[str]().union(*known, *(taken for _, taken in built))
    if stray := [name for name in values if name not in usable]:
        hint = (
            f"the parameters are {listed(sorted(usable))}" if usable else "there are no parameters"
        )
        raise InvalidModel(f"there is no parameter {quoted(stray[0])}; {hint}")
    return [
        model.subs({name: x for name, x in values.items() if name in own})
        for (model, _), own in zip(built, known, strict=True)
    ]


def _like(default: object, text: str) -> object:
    """The text of a setting as a whole number or a list, if the argument's default is one."""
    if isinstance(default, int) and text.isascii() and text.isdecimal() and len(text) < 20:
        return int(text)
    return text.split(",") if isinstance(default, tuple) else text
