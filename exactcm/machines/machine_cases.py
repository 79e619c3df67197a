"""The parameter values at which an ε-machine changes its shape."""

from __future__ import annotations

from exactcm.machines.process import Process
from exactcm.quantities.special.conditions import Findings, structural_cases


def machine_cases(process: Process) -> Findings:
    """The cases in which the numbers of single states and families differ from the generic ones."""
    if not process.field.names:
        return Findings([])
    generic = process.summary()
    return structural_cases(
        process,
        lambda special: special.machine.guards,
        lambda special, _: special.summary() != generic,
    )
