"""Exact computational mechanics: from a hidden Markov model to its ε-machine and its measures."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exactcm import catalog
from exactcm.algebra.expressions import n, t, z
from exactcm.api.bidirectional import BidirectionalMachine
from exactcm.api.continuous import ContinuousLimit
from exactcm.api.drawing import dot, tikz
from exactcm.api.family import Family
from exactcm.api.functions import lambdify, parameters
from exactcm.api.machines import EpsilonMachine, MixedStates
from exactcm.api.model import HMM
from exactcm.api.output import latex
from exactcm.api.proof import AnyProcess, Proof, prove
from exactcm.api.quantity import Quantity
from exactcm.api.sequence import Sequence
from exactcm.budget import limits
from exactcm.errors import Error, InvalidInput, InvalidModel, LimitExceeded, NotErgodic, Undecided
from exactcm.quantities.functions import H, eta

if TYPE_CHECKING:
    from exactcm.api.frontier import Frontier, prediction_frontier
    from exactcm.api.plot import plot
    from exactcm.api.reconstruction import Counts, Reconstruction, reconstruct
    from exactcm.api.reconstruction_exact import from_word_probabilities
    from exactcm.api.rivals import Rival, rival, truncated_states
    from exactcm.api.sweep import sweep
    from exactcm.files.conversions import from_networkx, to_networkx, to_numpy
    from exactcm.files.models import load, save
    from exactcm.files.symbols import read_counts, read_symbols

# These parts are imported when first used, so that they do not slow the start of every program.
_LATER = {
    "api.frontier": "Frontier prediction_frontier",
    "api.plot": "plot",
    "api.reconstruction": "Counts Reconstruction reconstruct",
    "api.reconstruction_exact": "from_word_probabilities",
    "api.rivals": "Rival rival truncated_states",
    "api.sweep": "sweep",
    "files.conversions": "from_networkx to_networkx to_numpy",
    "files.models": "load save",
    "files.symbols": "read_counts read_symbols",
}

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "AnyProcess",
    "BidirectionalMachine",
    "ContinuousLimit",
    "Counts",
    "EpsilonMachine",
    "Error",
    "Family",
    "Frontier",
    "H",
    "InvalidInput",
    "InvalidModel",
    "LimitExceeded",
    "MixedStates",
    "NotErgodic",
    "Proof",
    "Quantity",
    "Reconstruction",
    "Rival",
    "Sequence",
    "Undecided",
    "catalog",
    "dot",
    "eta",
    "from_networkx",
    "from_word_probabilities",
    "lambdify",
    "latex",
    "limits",
    "load",
    "n",
    "parameters",
    "plot",
    "prediction_frontier",
    "prove",
    "read_counts",
    "read_symbols",
    "reconstruct",
    "rival",
    "save",
    "sweep",
    "t",
    "tikz",
    "to_networkx",
    "to_numpy",
    "truncated_states",
    "z",
]


def __getattr__(name: str) -> Any:
    for module, names in _LATER.items():
        if name in names.split():
            return getattr(import_module(f"exactcm.{module}"), name)
    raise AttributeError(f"module 'exactcm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
