"""`exactcm derive`: a model's machine, formulas and measures."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

from exactcm.api.base import whole_number
from exactcm.api.output import latex
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.model import HMM
from exactcm.api.processes.transducer import Transducer
from exactcm.api.report import Report
from exactcm.api.report_kinds import ChannelReport, report_on
from exactcm.budget import require
from exactcm.commands import options
from exactcm.errors import InvalidInput

_FORMATS: Any = {"text": str, "latex": partial(latex, document=True), "json": Report.to_json}


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("derive", help="derive a model's ε-machine and measures")
    options.add_model(parser)
    parser.add_argument("--input", metavar="MODEL", help="the process that goes into a transducer")
    parser.add_argument("--digits", type=int, help="how many proved digits to print (default: 15)")
    parser.add_argument("--format", choices=_FORMATS, default="text")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.digits is not None:
        require("digits", whole_number(arguments.digits, "--digits", 1), "--digits")
    print(_FORMATS[arguments.format](_report(arguments)))


def _report(arguments: argparse.Namespace) -> Report:
    model, *inputs = options.models_from(
        arguments, *[arguments.input] * (arguments.input is not None)
    )
    if not isinstance(model, Transducer):
        if inputs:
            raise InvalidInput("--input is for a transducer, and this model is a process")
        return report_on(model, arguments.digits)
    source = next(iter(inputs), None)
    source = source.to_hmm() if isinstance(source, GeneralisedHMM) else source
    if source is not None and not isinstance(source, HMM):
        raise InvalidInput(f"--input takes a hidden Markov model, not a {type(source).__name__}")
    return ChannelReport(model, source, arguments.digits)
