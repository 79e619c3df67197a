"""`exactcm derive`: a model's machine, formulas and measures."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

from exactcm.api.base import whole_number
from exactcm.api.output import latex
from exactcm.api.processes.model import HMM
from exactcm.api.report import LawReport, Report
from exactcm.budget import require
from exactcm.commands import options

_FORMATS: Any = {"text": str, "latex": partial(latex, document=True), "json": Report.to_json}


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("derive", help="derive a model's ε-machine and measures")
    options.add_model(parser)
    parser.add_argument("--digits", type=int, help="how many proved digits to print (default: 15)")
    parser.add_argument("--format", choices=_FORMATS, default="text")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.digits is not None:
        require("digits", whole_number(arguments.digits, "--digits", 1), "--digits")
    model, digits = options.model_from(arguments), arguments.digits
    report = Report(model, digits) if isinstance(model, HMM) else LawReport(model, digits)
    print(_FORMATS[arguments.format](report))
