"""`cm.plot`: one call that picks the kind of plot, and each kind by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from exactcm.algebra.parsing import quoted
from exactcm.api.inference.frontier import Frontier
from exactcm.api.processes.family import Family
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.machines import EpsilonMachine, MixedStates
from exactcm.api.processes.model import HMM
from exactcm.api.values.quantity import Quantity
from exactcm.errors import InvalidInput
from exactcm.pictures import plot_information, plot_processes, plot_quantities

_USUAL: dict[str, Any] = {
    "quantity": Quantity | list | tuple | Mapping,
    "convergence": HMM | GeneralisedHMM,
    "states": EpsilonMachine | Family,
    "simplex": MixedStates,
    "frontier": Frontier,
    "information": (),
}


class Plot:
    """Plots on matplotlib. Each kind takes `ax`, or makes a figure, and returns the axes.

    `cm.plot(x)` is `quantity` for quantities, `convergence` for a model, `states` for an ε-machine
    or a family, `simplex` for mixed states and `frontier` for a prediction frontier.
    `information` is the diagram of past, future and both causal states.
    """

    quantity = staticmethod(plot_quantities.quantity)
    convergence = staticmethod(plot_processes.convergence)
    states = staticmethod(plot_processes.states)
    simplex = staticmethod(plot_processes.simplex)
    frontier = staticmethod(plot_processes.frontier)
    information = staticmethod(plot_information.information)

    def __call__(
        self, value: Any, given: Any = None, /, *, kind: str | None = None, **options: Any
    ) -> Any:
        if kind is None:
            kind = next((name for name, types in _USUAL.items() if isinstance(value, types)), None)
        if kind is None:
            raise InvalidInput(
                f"cannot plot a value of type {type(value).__name__}; cm.plot takes quantities, a "
                "model, an ε-machine, a family, mixed states or a prediction frontier"
            )
        if not isinstance(kind, str) or kind not in _USUAL:
            raise InvalidInput(f"there is no kind {quoted(kind)}; they are {', '.join(_USUAL)}")
        if kind == "frontier" and (given is not None or set(options) - {"ax", "label"}):
            raise InvalidInput("a frontier takes only the options ax and label")
        return getattr(self, kind)(value, *([] if given is None else [given]), **options)

    def __repr__(self) -> str:
        return f"<cm.plot, with the kinds {', '.join(_USUAL)}>"


plot = Plot()
