"""The options by which a command is given a model."""

from __future__ import annotations

import argparse
import inspect
from pathlib import Path

from exactcm import catalog
from exactcm.algebra.parsing import quoted
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.model import HMM
from exactcm.api.processes.renewal import IntervalModel, Renewal
from exactcm.api.processes.transducer import Transducer
from exactcm.errors import InvalidInput
from exactcm.files.models import load

_NAMES = ", ".join(catalog.names())


def add_model(parser: argparse.ArgumentParser) -> None:
    option, models = parser.add_argument, f"a model file, or one of: {_NAMES}"
    option("model", metavar="MODEL", nargs="?", help=models)
    option("--law", help="in place of MODEL, a renewal process with this law in n or t")
    setting = "give a parameter a value, such as p=1/3"
    option("--set", action="append", default=[], metavar="NAME=VALUE", help=setting)
    option("--normalize", action="store_true", help="scale each row of a file to sum to one")
    option("--encoding", default="utf-8", help="the encoding of a file (default: utf-8)")
    sums = "whether the rows or the columns of a matrix sum to one (default: row)"
    option("--convention", choices=("row", "column"), default="row", help=sums)
    option("--name", help="the sheet or the array of a file that has several")


def model_from(arguments: argparse.Namespace) -> HMM | IntervalModel:
    """The model that the arguments name, with the values of `--set`."""
    values: dict[str, str] = {}
    for setting in arguments.set:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or name in values:
            raise InvalidInput(f"--set takes NAME=VALUE, once for each name, not {quoted(setting)}")
        values[name] = value
    if arguments.law is not None:
        if arguments.model is not None:
            raise InvalidInput("give either a model or --law, and not both")
        return Renewal(arguments.law).subs(values)
    if (model := "sns" if arguments.model is None else arguments.model) in catalog.names():
        build = catalog.get(model)
        known = inspect.signature(build).parameters
        own = {key: _like(known[key].default, values.pop(key)) for key in known if key in values}
        return build(**own).subs(values)
    if not Path(model).exists():
        raise InvalidInput(
            f"{quoted(model)} is neither a file nor a hidden Markov model of the catalog ({_NAMES})"
        )
    options = {
        key: getattr(arguments, key) for key in ("normalize", "encoding", "convention", "name")
    }
    if isinstance(found := load(model, **options), Transducer):
        raise InvalidInput(
            f"{quoted(model)} holds a transducer, and the commands take a process; in Python, "
            "cm.load reads it, and cm.save(channel.output(model), path) saves its output"
        )
    found = found.subs(values)
    return found.to_hmm() if isinstance(found, GeneralisedHMM) else found


def _like(default: object, text: str) -> object:
    """The text of a setting as a whole number or a list, if the argument's default is one."""
    if isinstance(default, int) and text.isascii() and text.isdecimal() and len(text) < 20:
        return int(text)
    return text.split(",") if isinstance(default, tuple) else text
