"""Which of the engine's measures a certificate can name, and what the checker needs for each."""

from __future__ import annotations

from collections.abc import Callable

from exactcm.machines.process import Process
from exactcm.measures import anatomy, blocks, entropies, pair_entropies, transients
from exactcm.proofs.checker.certificate import NamedMeasure
from exactcm.proofs.witnesses import Wanted, in_direction
from exactcm.quantities.amounts import Part
from exactcm.quantities.sources import Measure
from exactcm.quantities.terms import Terms

_FUNCTIONS: dict[str, Callable[..., Terms]] = {
    "C_mu": entropies.statistical_complexity,
    "h_mu": entropies.entropy_rate,
    "E": entropies.excess_entropy,
    "crypticity": entropies.crypticity,
    "irreversibility": entropies.causal_irreversibility,
    "C_mu_both": pair_entropies.complexity,
    "rho_mu": anatomy.rho_mu,
    "b_mu": anatomy.b_mu,
    "r_mu": anatomy.r_mu,
    "q_mu": anatomy.q_mu,
    "sigma_mu": anatomy.sigma_mu,
    "T": transients.transient_information,
    "S": transients.synchronisation_information,
    "H(L)": blocks.block_entropy,
    "h_mu(L)": blocks.entropy_gain,
    "E(L)": entropies.excess_entropy_estimate,
    "I(L)": blocks.mutual_information,
}
_NAMES = {f: name for name, f in _FUNCTIONS.items()} | {pair_entropies.mutual_information: "E"}


def measure_name(part: Part) -> str | None:
    return _NAMES.get(part.measure.function) if isinstance(part.source, Process) else None


def engine_part(measure: NamedMeasure, process: Process) -> Part:
    """The engine's own way to a named measure of a forward process."""
    arguments = () if measure.length is None else (measure.length,)
    source = in_direction(process, measure.reversed)
    return Part(source, Measure(_FUNCTIONS[measure.name], arguments))


def add_needs(wanted: Wanted, measure: NamedMeasure) -> None:
    name = measure.name
    if name in ("C_mu", "crypticity", "S"):
        wanted.causal.add(measure.reversed)
    if name in ("irreversibility", "C_mu_both"):
        wanted.causal |= {False, True}
    if name in ("H(L)", "h_mu(L)", "E(L)"):
        wanted.compared.add(False)
    if name in ("T", "S"):
        wanted.mixed.add((name, measure.reversed))
    if name == "T":
        wanted.compared.add(measure.reversed)
    wanted.either |= name in ("h_mu", "rho_mu", "E(L)")
    wanted.both |= name in ("E", "crypticity", "C_mu_both", "b_mu", "r_mu", "q_mu", "sigma_mu")
