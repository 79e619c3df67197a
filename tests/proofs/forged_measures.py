"""Forgers that derive a measure from a witness which has been tampered with."""

from contextlib import suppress
from itertools import product

from forging import NoForgery, random_model, sparse_model, unchecked

import exactcm as cm
from exactcm.algebra import sparse
from exactcm.algebra.elimination import stationary_vector
from exactcm.algebra.fields import QQ
from exactcm.algebra.reading import Substitution
from exactcm.proofs import witnesses
from exactcm.proofs.checker.certificate import AnchorWitness, ClaimSide, GivenSum, NamedMeasure
from exactcm.proofs.checker.linear_process import LinearProcess
from exactcm.proofs.checker.measures import MeasureChain
from exactcm.proofs.checker.presentations import anchor_beliefs
from exactcm.proofs.named_measures import engine_part
from exactcm.proofs.writing import Writer
from exactcm.quantities.terms import opposed


def _rewired(rng, anchors):
    """Anchors as (block, exits), after one change of shape. Some changes keep the process."""
    anchors = [(block, dict(exits)) for block, exits in anchors]
    k, new = rng.randrange(len(anchors)), len(anchors)
    block, exits = anchors[k]
    change = rng.choice(["twin", "clock", "unroll", "double", "loop", "retarget", "drop", "merge"])
    if change == "clock":
        return [
            (b, {w: 2 * t + (phase + len(w)) % 2 for w, t in e.items()})
            for b, e in anchors
            for phase in (0, 1)
        ]
    if change == "unroll" and len(block) == 1:
        anchors += [((), exits | {block: new + 1}), (block, dict(exits))]
    elif change == "twin":
        anchors.append((block, dict(exits)))
    elif change == "double" and block:
        anchors[k] = block * 2, exits | {block + w: t for w, t in exits.items()}
    elif change == "loop" and not block and len(exits) > 1:
        word = next((w for w, t in exits.items() if t == k), min(exits))
        anchors[k] = word, {w: t for w, t in exits.items() if w != word}
    elif change == "drop" and len(exits) > 1:
        del exits[rng.choice(sorted(exits))]
    elif change == "retarget":
        exits[rng.choice(sorted(exits))] = rng.randrange(new)
    goal = rng.randrange(new) if change == "merge" else new if len(anchors) > new else k
    for _, own in anchors:
        own.update({w: goal for w, t in own.items() if t == k and rng.random() < 0.6})
    return anchors


def _forged_presentation(rng, process, honest):
    """Another shape, numbered properly, with weights that are stationary for it."""
    shape = [(anchor.block, anchor.exits) for anchor in honest.anchors]
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        shape = _rewired(rng, shape)
    order = [0]
    for old in order:
        order += [t for t in dict.fromkeys(shape[old][1].values()) if t not in order]
    anchors = [
        AnchorWitness(1, {w: order.index(t) for w, t in shape[old][1].items()}, shape[old][0], {})
        for old in order
    ]
    words = [w for k in range(4) for w in product(range(process.symbols), repeat=k + 1)]
    forged = honest._replace(anchors=anchors, separating=rng.choice([words, words, words[:1], []]))
    if rng.random() < 0.3:
        forged = forged._replace(hidden=[rng.choice(sorted(process.start))], history=())
    forged = witnesses.with_visits(process, forged)
    flows, stays = [], []
    for anchor, belief in zip(forged.anchors, anchor_beliefs(process, forged), strict=True):
        visits = anchor.visits or belief
        flow = sparse.add(
            {t: process.mass(process.after(visits, w))} for w, t in anchor.exits.items()
        )
        flows.append(sparse.scale(flow, 1 / sum(flow.values())))
        inner = {w[:k] for w in (*anchor.exits, anchor.block) for k in range(len(w))}
        stays.append(sum(process.mass(process.after(visits, w)) for w in inner))
    shares = stationary_vector(process.field, flows)
    whole = sum(shares[k] * stay for k, stay in enumerate(stays))
    weighted = [a._replace(weight=shares[k] / whole) for k, a in enumerate(forged.anchors)]
    return forged._replace(anchors=weighted)


def measure_from_a_forged_presentation(rng):
    """The claim is that a measure equals the terms that a forged witness leads to."""
    process = random_model(rng)._process
    model, field = process.model, process.field
    name = rng.choice(["C_mu"] * 4 + ["h_mu", "E", "E", "b_mu", "crypticity", "H(L)"])
    measure = NamedMeasure(name, 0, rng.random() < 0.3, 3 if name == "H(L)" else None)
    wanted = witnesses.Wanted({False, True}, compared={False, True})
    witness = witnesses.process_witness(process, model, wanted)
    if not all(witness.presentations):
        raise NoForgery
    with unchecked():
        if rng.random() < 0.1:
            witness.presentations.reverse()
        if rng.random() < 0.15:
            witness.observables[0] = [dict.fromkeys(range(model.size), field.one)]
        for reverse in rng.choice([[False], [True], [False, True], [measure.reversed]]):
            own = LinearProcess.of(model, witness.stationary, reverse)
            witness.presentations[reverse] = _forged_presentation(
                rng, own, witness.presentations[reverse]
            )
    return _claim_of_derived_terms(process, measure, witness)


def _claim_of_derived_terms(process, measure, witness):
    model, field, truth = process.model, process.field, engine_part(measure, process).terms
    with unchecked():
        terms, writer = MeasureChain(0, model, witness).terms(measure), Writer(field)
        writer.witnessed(model, witness)
        sides = [ClaimSide(0, [(1, part)]) for part in (measure, GivenSum(terms, False))]
        claim = writer.sides(sides, {0: 0})
        kinds = opposed([terms], [terms]).items()
        steps = {kind.kind: kind.rewriting(field, atoms, writer) for kind, atoms in kinds}
        claim |= {"kind": "quantities", "positive": []}
        data = writer.certificate(claim, True, {"method": "matching", "steps": steps})
        at_point = Substitution(field, QQ, (QQ(37) / 101,) * len(field.names))
        low, high = (terms - truth).substituted(at_point).enclosure(QQ(1) / 10**8)
    return data, low <= 0 <= high


def complexity_of_states_that_were_not_merged(rng):
    """A true presentation with runs, as the search finds it, whose states are said to be causal."""
    for _ in range(30):
        process = sparse_model(rng)._process
        with suppress(cm.Undecided):
            nodes = process.presentation.nodes
            if any(node.suffix for node in nodes) or len({node.block for node in nodes} - {()}) > 1:
                break
    model, wanted = process.model, witnesses.Wanted(either=True, compared={False})
    witness = witnesses.process_witness(process, model, wanted)
    if (own := witness.presentations[0]) is None:
        raise NoForgery
    words = [w for k in range(model.size) for w in product(range(len(model.alphabet)), repeat=k)]
    with unchecked():
        own = _forged_presentation(rng, LinearProcess.of(model, witness.stationary, False), own)
    witness.presentations[0] = own._replace(separating=words)
    return _claim_of_derived_terms(process, NamedMeasure("C_mu", 0, False), witness)


def sums_over_forged_mixed_states(rng):
    """As above, for the transient and the synchronisation information, with one arrival shifted."""
    process, measure = random_model(rng)._process, NamedMeasure(rng.choice("TS"), 0, False)
    key, field = (measure.name, False), process.field
    wanted = witnesses.Wanted(
        {False} if measure.name == "S" else set(), compared={False}, mixed={key}
    )
    witness = witnesses.process_witness(process, process.model, wanted)
    if key not in witness.mixed:
        raise NoForgery
    arrivals, order = witness.mixed[key].arrivals, rng.randrange(4)
    # A multiple of the stationary arrivals solves every equation but that of the next order.
    change = rng.choice([arrivals[0], arrivals[0], {0: field.one}, {}])
    arrivals[order] = sparse.add([arrivals[order], change])
    return _claim_of_derived_terms(process, measure, witness)
