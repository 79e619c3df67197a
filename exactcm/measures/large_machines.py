"""Proved digits of Cμ and hμ for a large finite machine, whose exact weights would be slow to find."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from flint import arb
from gmpy2 import mpq, mpz

from exactcm.algebra import balls
from exactcm.algebra.fields import QQ
from exactcm.budget import Clock
from exactcm.errors import NoExactForm
from exactcm.machines.process import Process
from exactcm.machines.rounded_weights import RoundedWeights
from exactcm.models.model import Model
from exactcm.quantities.proved.enclosure import from_nats
from exactcm.quantities.sources import Enclosing

#: Below this, exact weights are as quick.
_FEWEST_STATES = 300


def _large_machine(process: Process) -> tuple[Model, RoundedWeights] | None:
    if process.field is not QQ or process.is_reversal:
        return None
    model = process.core
    if not model.is_machine:
        try:
            if process.is_rounded or not process.presentation.is_finite:
                return None
        except NoExactForm:
            return None
        model = process.machine.as_model
    return (model, RoundedWeights(model)) if model.size >= _FEWEST_STATES else None


def _enclosing(
    in_nats: Callable[[Model, RoundedWeights, int], arb], process: Process
) -> Enclosing | None:
    found = process.memo(_large_machine)
    return found and partial(from_nats, partial(in_nats, *found))


def _rate(model: Model, weights: RoundedWeights, bits: int) -> arb:
    """No state's next symbol has an entropy above the logarithm of their number."""
    whole, places = weights.within(bits + 4)
    shares: dict[mpq, mpz] = defaultdict(mpz)
    for i, _, _, p in model.edges():
        shares[p] += whole[i]
    clock, result = Clock("evaluating a sum of logarithms"), arb(0)
    for p, share in shares.items():
        clock.check()
        result += int(share) * balls.eta(balls.ball(p))
    error = arb(len(model.alphabet)).log() * arb(2) ** -(bits + 4)
    return result * arb(2) ** -places + balls.within(error)


def _complexity(model: Model, weights: RoundedWeights, bits: int) -> arb:
    """eta moves by at most eta of a change below 1/2, and n changes that sum to d do most when equal."""
    bits += (bits + model.size.bit_length()).bit_length() + 1
    whole, places = weights.within(bits)
    clock, result, unit = Clock("evaluating a sum of logarithms"), arb(0), arb(2) ** -places
    for weight in whole:
        clock.check()
        result += balls.eta(int(weight) * unit)
    return result + balls.within(model.size * balls.eta(arb(2) ** -bits / model.size))


def entropy_rate(process: Process) -> Enclosing | None:
    """Bounds on hμ of any width, if the process has a large finite machine."""
    return _enclosing(_rate, process)


def statistical_complexity(process: Process) -> Enclosing | None:
    """The same for Cμ."""
    return _enclosing(_complexity, process)
