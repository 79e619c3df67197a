"""Exact computational mechanics: from a hidden Markov model to its ε-machine and its measures.

How to start
------------
Give a model by its edges: (source, target, symbol, probability). Probabilities are numbers, or
formulas in parameters. `cm.catalog` has named models, and `cm.load` reads files.

>>> import exactcm as cm
>>> model = cm.HMM.from_edges([("A", "A", 1, "p"), ("A", "B", 0, "1 - p"), ("B", "A", 1, 1)])

Its ε-machine has the causal states, also when they are infinitely many.

>>> model.epsilon_machine().states
('A', 'B')

A measure, such as `statistical_complexity()`, `entropy_rate()` or `excess_entropy()`, is a `Quantity`
in bits. Read it as a formula, as proved digits, or as a numpy function.

>>> rate = model.entropy_rate()
>>> rate.expr
H(p)/(2 - p)
>>> rate.subs(p="1/3").evalf(20)
0.55097750043269370887
>>> cm.lambdify("p", rate)([0.25, 0.5]).round(6)
array([0.463587, 0.666667])

`cm.prove` decides identities, and `cm.latex`, `cm.tikz` and `cm.plot` put results in a paper.

>>> bool(cm.prove(model, model.reverse()))
True

No answer is a guess. When the engine cannot tell, it raises `cm.Undecided`, which says why.
`help(cm.HMM)` and `help(cm.Quantity)` go on from here, and the manual is in the folder docs/.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from exactcm import catalog
from exactcm.algebra.expressions import n, t, z
from exactcm.api.output import latex
from exactcm.api.processes.bidirectional import BidirectionalMachine
from exactcm.api.processes.causal_state import CausalState
from exactcm.api.processes.continuous import ContinuousLimit
from exactcm.api.processes.family import Family
from exactcm.api.processes.machines import EpsilonMachine, MixedStates, TreeMachine
from exactcm.api.processes.measures import relative_entropy_rate
from exactcm.api.processes.model import HMM, product
from exactcm.api.processes.transducer import Transducer
from exactcm.api.values.functions import lambdify, parameters, sweep
from exactcm.api.values.quantity import Quantity
from exactcm.api.values.sequence import Sequence
from exactcm.budget import limits
from exactcm.errors import (
    Error,
    Indeterminate,
    InvalidInput,
    InvalidModel,
    LimitExceeded,
    NoDerivative,
    NotErgodic,
    Undecided,
)
from exactcm.pictures.drawing import dot, tikz
from exactcm.quantities.symbolic.entropy_functions import H, eta

if TYPE_CHECKING:
    from exactcm.api.inference.frontier import Frontier, prediction_frontier
    from exactcm.api.inference.reconstruction import Counts, Reconstruction, reconstruct
    from exactcm.api.inference.reconstruction_exact import from_word_probabilities
    from exactcm.api.inference.rivals import Rival, rival, truncated_states
    from exactcm.api.inference.structures import (
        MachineComparison,
        compare_machines,
        enumerate_machines,
        random_machine,
    )
    from exactcm.api.optima import Optimum, maximise, minimise, prove_inequality, roots
    from exactcm.api.processes.generalised import GeneralisedHMM
    from exactcm.api.processes.mixture import Mixture, mixture
    from exactcm.api.processes.renewal import Renewal, SemiMarkov
    from exactcm.api.proof import AnyProcess, Proof, prove
    from exactcm.api.sequence_proofs import prove_decreasing, prove_increasing, prove_positive
    from exactcm.files.conversions import from_networkx, to_networkx, to_numpy
    from exactcm.files.models import load, save
    from exactcm.files.symbols import read_counts, read_symbols
    from exactcm.pictures.plot import plot

# These parts are imported when first used, so that they do not slow the start of every program.
_LATER = {
    "api.inference.frontier": "Frontier prediction_frontier",
    "pictures.plot": "plot",
    "api.inference.reconstruction": "Counts Reconstruction reconstruct",
    "api.inference.reconstruction_exact": "from_word_probabilities",
    "api.inference.rivals": "Rival rival truncated_states",
    "api.inference.structures": "MachineComparison compare_machines enumerate_machines random_machine",
    "api.optima": "Optimum maximise minimise prove_inequality roots",
    "api.processes.generalised": "GeneralisedHMM",
    "api.processes.mixture": "Mixture mixture",
    "api.processes.renewal": "Renewal SemiMarkov",
    "api.proof": "AnyProcess Proof prove",
    "api.sequence_proofs": "prove_decreasing prove_increasing prove_positive",
    "files.conversions": "from_networkx to_networkx to_numpy",
    "files.models": "load save",
    "files.symbols": "read_counts read_symbols",
}

__version__ = "0.2.0"

__all__ = [
    "HMM",
    "AnyProcess",
    "BidirectionalMachine",
    "CausalState",
    "ContinuousLimit",
    "Counts",
    "EpsilonMachine",
    "Error",
    "Family",
    "Frontier",
    "GeneralisedHMM",
    "H",
    "Indeterminate",
    "InvalidInput",
    "InvalidModel",
    "LimitExceeded",
    "MachineComparison",
    "MixedStates",
    "Mixture",
    "NoDerivative",
    "NotErgodic",
    "Optimum",
    "Proof",
    "Quantity",
    "Reconstruction",
    "Renewal",
    "Rival",
    "SemiMarkov",
    "Sequence",
    "Transducer",
    "TreeMachine",
    "Undecided",
    "catalog",
    "compare_machines",
    "dot",
    "enumerate_machines",
    "eta",
    "from_networkx",
    "from_word_probabilities",
    "lambdify",
    "latex",
    "limits",
    "load",
    "maximise",
    "minimise",
    "mixture",
    "n",
    "parameters",
    "plot",
    "prediction_frontier",
    "product",
    "prove",
    "prove_decreasing",
    "prove_increasing",
    "prove_inequality",
    "prove_positive",
    "random_machine",
    "read_counts",
    "read_symbols",
    "reconstruct",
    "relative_entropy_rate",
    "rival",
    "roots",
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
