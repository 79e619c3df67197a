"""`exactcm derive`: a model's machine, formulas and measures."""

from __future__ import annotations

import argparse
from typing import Any

from exactcm.api.base import whole_number
from exactcm.api.output import latex
from exactcm.api.report import Report
from exactcm.budget import require
from exactcm.commands import options


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "derive", help="derive the ε-machine and the measures of a model"
    )
    options.add_model(parser, default="sns")
    parser.add_argument("--digits", type=int, help="how many proved digits to print (default: 15)")
    parser.add_argument("--format", choices=("text", "latex", "json"), default="text")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.digits is not None:
        require("digits", whole_number(arguments.digits, "--digits", 1), "--digits")
    report = Report(options.model_from(arguments), arguments.digits)
    print(
        latex(report, document=True)
        if arguments.format == "latex"
        else report.to_json()
        if arguments.format == "json"
        else report
    )
