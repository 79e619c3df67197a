"""`exactcm draw`: the diagram of a model, or of one of its machines, as a file."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from exactcm.algebra.parsing import quoted
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.model import HMM
from exactcm.api.processes.transducer import Transducer
from exactcm.commands import options
from exactcm.errors import InvalidInput
from exactcm.files.saving import replace_file
from exactcm.pictures.drawing import dot, tikz
from exactcm.render.diagrams import programs
from exactcm.render.diagrams.diagram import Style

_KINDS = ("tex", "dot", "svg", "pdf", "png")
_MACHINES: dict[str, Any] = {
    "model": lambda model: model,
    "epsilon": HMM.epsilon_machine,
    "mixed": HMM.mixed_states,
    "bidirectional": HMM.bidirectional_machine,
}


def add(subparsers: Any) -> None:
    parser = subparsers.add_parser("draw", help="draw a model or one of its machines")
    options.add_model(parser)
    option = parser.add_argument
    option("-o", "--output", required=True, metavar="FILE", help=f"ends in .{', .'.join(_KINDS)}")
    option("--machine", choices=_MACHINES, default="model", help="what to draw (default: model)")
    option("--first", type=int, default=3, help="how many members of a family (default: 3)")
    option("--digits", type=int, help="round the probabilities that are numbers")
    option("--no-probabilities", action="store_true", help="label arrows with symbols alone")
    option("--tikz", action="store_true", help="make .pdf or .png with pdflatex, not Graphviz")
    parser.set_defaults(run=run)


def _machine(model: options.Given, machine: str) -> Any:
    model = model.to_hmm() if isinstance(model, GeneralisedHMM) else model
    if machine == "model" or isinstance(model, HMM):
        return _MACHINES[machine](model)
    if not isinstance(model, Transducer):
        raise InvalidInput(
            "a process that is given by its laws has one diagram; leave out --machine"
        )
    if machine != "epsilon":
        raise InvalidInput("for a transducer, --machine is model or epsilon")
    return model.epsilon_transducer()


def run(arguments: argparse.Namespace) -> None:
    path = Path(arguments.output)
    kind = path.suffix.lower()[1:]
    if kind not in _KINDS:
        raise InvalidInput(f"{quoted(path.name)} must end in one of .{', .'.join(_KINDS)}")
    if arguments.tikz and kind in ("dot", "svg"):
        raise InvalidInput(f"--tikz makes .tex, .pdf or .png, not .{kind}")
    [model] = options.models_from(arguments)
    value = _machine(model, arguments.machine)
    style = Style(arguments.first, not arguments.no_probabilities, arguments.digits)._asdict()
    if arguments.tikz or kind == "tex":
        source, convert = tikz(value, document=True, **style), programs.from_latex
    else:
        source, convert = dot(value, **style), programs.from_dot
    replace_file(path, source.encode() if kind in ("tex", "dot") else convert(source, kind))
