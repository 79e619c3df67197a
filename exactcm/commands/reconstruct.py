"""`exactcm reconstruct`: the ε-machine of files of symbols."""

from __future__ import annotations

import argparse
import os
from typing import Any

from exactcm.api.inference.reconstruction import SIGNIFICANCE, Counts, reconstruct
from exactcm.errors import InvalidInput
from exactcm.files.layouts import SEPARATORS
from exactcm.files.models import save
from exactcm.files.symbols import GAPS, LINES, read_counts


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("reconstruct", help="reconstruct an ε-machine from data")
    option = parser.add_argument
    option("data", metavar="DATA", nargs="+", help="files of symbols, each a separate sequence")
    option("-o", "--output", metavar="FILE", help="save the model as a CSV table of edges")
    option("--max-history", type=int, metavar="N", help="use no longer history (default: 31)")
    option("--level", type=float, default=0.95, help="of the intervals (default: %(default)s)")
    tests = f"of each family of tests (default: {SIGNIFICANCE})"
    option("--significance", type=float, default=SIGNIFICANCE, help=tests)
    option("--separator", choices=tuple(SEPARATORS), help="what stands between symbols")
    option("--header", type=int, metavar="N", help="the number of lines to skip")
    option("--footer", type=int, metavar="N", help="the number of last lines to skip")
    option("--lines", choices=LINES, help="whether lines are one sequence, or one each")
    option("--column", metavar="NAME", help="the column of a table, by name or by number from 1")
    gaps = "at a missing value: start a new sequence, join its neighbours, or take it as a symbol"
    option("--gaps", choices=GAPS, help=gaps)
    option("--encoding", default="utf-8", help="the encoding of the files (default: utf-8)")
    option("--name", help="the sheet of a workbook")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output and os.path.realpath(output) in map(os.path.realpath, arguments.data):
        raise InvalidInput(f"{output} is a data file; saving the model there would destroy it")
    counts = Counts(max_history=arguments.max_history)
    layout = arguments.separator, arguments.header, arguments.lines, arguments.column
    options = {key: getattr(arguments, key) for key in ("footer", "gaps", "encoding", "name")}
    for path in arguments.data:
        counts = read_counts(path, *layout, counts, **options)
    result = reconstruct(counts, significance=arguments.significance)
    intervals = result.intervals(arguments.level)
    if output:
        save(result.model, output)
    print(result, intervals, sep="\n\n")
