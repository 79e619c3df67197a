"""Inequalities over boxes, and certificates of false ones that are built from well-formed parts."""

import json
import pickle
import random
from contextlib import suppress

import pytest
import sympy
from forging import certificate
from gmpy2 import mpq
from test_chain import files_called

import exactcm as cm
from exactcm import catalog
from exactcm.proofs.checker.covers import CLOSING, Goal, closes, subgoals
from exactcm.proofs.checker.inequalities import Inequality
from exactcm.proofs.checker.reader import decode
from exactcm.proofs.checker.theorems import THEOREMS, Theorem
from exactcm.proofs.checker.verdict import chains_of
from exactcm.quantities.optima import cells

p, q = cm.parameters("p q")
SNS, GOLDEN, CHAIN = catalog.sns(), catalog.golden_mean(), catalog.markov_chain()
SQUARE, UNIT = {"p": (0.01, 1), "q": (0.01, 1)}, (0, 1)


def passes(data):
    return cm.Proof.from_json(json.dumps(data)).check()


def written(smaller, larger, **box):
    data = json.loads(cm.prove_inequality(smaller, larger, **box).to_json())
    assert passes(data)
    return data


def test_the_bounds_on_the_source():
    assert written(SNS.excess_entropy(), SNS.statistical_complexity(), **SQUARE)["holds"]
    proof = cm.prove_inequality(SNS.entropy_rate(), 0.69425, SQUARE)
    passed, files = files_called(lambda: cm.Proof.from_json(proof.to_json()).check())
    assert proof and passed
    searches = {"cover_search", "summits", "inequality_prover", "inequality_drafts", "exploration"}
    assert "covers" in (stems := {path.stem for path in files}) and not stems & searches
    refutation = cm.prove_inequality(SNS.entropy_rate(), 0.69424, SQUARE)
    assert not refutation and cm.Proof.from_json(refutation.to_json()).check()
    assert SNS.entropy_rate().subs(refutation.counterexample) > 0.69424


@pytest.mark.parametrize(
    "claim",
    [
        lambda: (4 * p * (1 - p), cm.H(p), {"p": UNIT}),
        lambda: (GOLDEN.entropy_rate(), GOLDEN.statistical_complexity(), {"p": UNIT}),
        lambda: (GOLDEN.entropy_rate().diff(p, 2), 0, {"p": (0.1, 0.9)}),
        lambda: (2 * (p - q) ** 2, (p - q) ** 2 * 3 + p * q, {"p": UNIT, "q": UNIT}),
        lambda: (SNS.entropy_rate(), SNS.statistical_complexity(), {"p": (0.3, 1), "q": (0.3, 1)}),
        lambda: (
            SNS.excess_entropy() / SNS.statistical_complexity(),
            0.5,
            {"p": (0.4, 0.8), "q": 0.5},
        ),
        lambda: (catalog.renewal().entropy_rate(), 0.88, {"a": UNIT, "b": UNIT}),
        lambda: (0.5, CHAIN.statistical_complexity(), {"p_0": (0.2, 0.4), "p_1": (0.5, 0.7)}),
        lambda: (cm.H(p), catalog.noisy_chain(e=0.1).entropy_rate(), {"p": (0.05, 0.4)}),
        lambda: (catalog.ising(J=1, B=0).excess_entropy(), 0.5, {"T": (1, 4)}),
        lambda: (cm.Renewal("(n + 1)*p^2*(1 - p)^n").entropy_rate(), 0.991, {"p": (0.2, 0.9)}),
        lambda: (GOLDEN.entropy_rate(), "2/3", {"p": "1/2"}),
    ],
)
def test_true_claims(claim):
    smaller, larger, box = claim()
    assert written(smaller, larger, **box)["holds"]


@pytest.mark.parametrize(
    "claim",
    [
        lambda: (0.1, GOLDEN.statistical_complexity(), {"p": (0.5, 1)}),
        lambda: (0.5, CHAIN.statistical_complexity(), {"p_0": (0.2, 0.4), "p_1": (0.4, 0.7)}),
        lambda: (0.5, CHAIN.subs(p_0="x^2", p_1="1/2").statistical_complexity(), {"x": (0.6, 0.9)}),
        lambda: (CHAIN.subs(p_0="1/2").statistical_complexity(), 0.999, {"p_1": (0.1, 0.5)}),
        lambda: (SNS.statistical_complexity(), SNS.excess_entropy(), SQUARE),
        lambda: (catalog.noisy_chain(e=0.1).entropy_rate(), 0.8, {"p": (0.1, 0.4)}),
        lambda: (GOLDEN.entropy_rate(), "0.69424191363061730173", {"p": UNIT}),
    ],
)
def test_false_claims_fail_at_their_points(claim):
    smaller, larger, box = claim()
    proof = cm.prove_inequality(smaller, larger, box)
    assert not proof and cm.Proof.from_json(proof.to_json()).check()
    assert (smaller - larger).subs(proof.counterexample) > 0
    assert all(
        box[s.name][0] <= float(x) <= box[s.name][1] for s, x in proof.counterexample.items()
    )


def test_what_is_too_close_is_undecided():
    with pytest.raises(cm.Undecided, match="too close"):
        cm.prove_inequality(0, (p * p - sympy.S.Half) ** 2 * cm.H(p), p=(0.5, 0.9))


def test_an_integral_is_bounded_only_at_points():
    excess = catalog.continuous_sns().continuous_limit("dt").excess_entropy().subs(k_BA=1)
    assert not written(excess, 0.02, k_AB=(1, 2))["holds"]
    assert written(excess, 0.1, k_AB=2)["holds"]
    with pytest.raises(cm.Undecided, match="integral"):
        cm.prove_inequality(excess, 0.1, k_AB=(1, 2))


def test_proofs_print_pickle_and_compile(pdflatex):
    rate, complexity = GOLDEN.entropy_rate(), GOLDEN.statistical_complexity()
    claims = [
        (rate, complexity),
        (GOLDEN.excess_entropy(), complexity),
        (rate, 0.5),
        (rate * rate, 0.2),
    ]
    for smaller, larger in claims:
        proof = cm.prove_inequality(smaller, larger, p=UNIT)
        assert str(pickle.loads(pickle.dumps(proof))) == str(proof) and "0 ≤ p ≤ 1" in str(proof)
        pdflatex(cm.latex(proof, document=True))


def test_each_theorem_holds_in_numbers():
    models = [catalog.nemo("1/3", "1/4"), catalog.rip("1/3", "1/5"), catalog.even("1/3")]
    for model, name in ((model, name) for model in models for name in THEOREMS):
        anatomy = model.anatomy()
        values = {
            "C_mu": lambda _, m=model: m.statistical_complexity(),
            "E": lambda _, m=model: m.excess_entropy(),
            "h_mu": lambda _, m=model: m.entropy_rate(),
            "b_mu": lambda _, a=anatomy: a.b_mu,
            "H(L)": model.block_entropy,
            "h_mu(L)": lambda L, m=model: m.block_entropy(L + 1) - m.block_entropy(L),
            "E(L)": lambda L, m=model: m.block_entropy(L) - L * m.entropy_rate(),
            "I(L)": model.mutual_information,
        }
        for lengths in [(0, 0), (2, 0), (1, 1), (2, 3)]:
            theorem = Theorem(name, 0, False, lengths, mpq(1))
            gap = sum(float(c) * float(values[x.name](x.length)) for c, x in theorem.multiples)
            assert gap + float(theorem.alphabets) > -1e-12, (name, lengths)


# Attacks. Each certificate below is well formed, and its claim is false.


def claim_of(data):
    read = decode(data, {})
    return Inequality(read, chains_of(read))


def forged_cover(land, rng):
    """A forger's search, which takes any step that the checker would accept, sensible or not."""
    room = [150]

    def cover(goal, depth):
        room[0] -= 1
        if name := next((x for x in CLOSING if closes(land, goal, x)), None):
            return [name]
        axes = cells.free_axes(goal.cell)
        steps = [("slope", k, end) for k in axes for end in (0, 1) if sum(goal.orders) < 3]
        rng.shuffle(steps)
        steps += [("split", k, cells.cut(goal.cell[k])) for k in axes]
        for step in steps if depth and room[0] > 0 else ():
            with suppress(cm.Error):
                first, second = subgoals(land, goal, step)
                if (a := cover(first, depth - 1)) and (b := cover(second, depth - 1)):
                    return [[*step[:2], str(step[2])], *a, *b]
        return None

    return cover(Goal(land.scope.whole, land.value), 4)


def sum_at_least_zero(constant, atoms, box, kind="formula"):
    atoms = [{"kind": "entropy", "times": c, "of": list(of)} for c, *of in atoms]
    part = {"times": "1", "kind": kind, "constant": constant, "atoms": atoms}
    sides = {"left": {"constant": "0", "parts": []}, "right": {"constant": "0", "parts": [part]}}
    claim = {"kind": "inequality", "positive": [], "box": box, **sides}
    argument = {"method": "cover", "theorems": [], "cover": [], "cases": []}
    return certificate(claim, True, argument, "pq"[: len(box)])


SIDE = [["0", "1"]]
FALSE_SUMS = [
    # A pole on a face, times a term that vanishes there.
    ("0", [("-1/p", "p", "1 - p")], [["0", "1/2"]]),
    ("0", [("-1/p", "p")], [["0", "1/2"]]),
    ("0", [("-q/p", "p", "1 - p")], SIDE * 2),
    ("0", [("-1/p", "p + q")], [["0", "1/4"]] * 2),
    # It rises on both sides of a pole.
    ("1/(1 - 2*p)", [], SIDE),
    ("1/(1 - 3*p)^3", [], SIDE),
    # It is 0/0 at a corner, with limits of both signs.
    ("(p - q)/(p + q)", [], SIDE * 2),
    ("1/5 - p*q/(p^2 + q^2)", [], SIDE * 2),
    # It is flat at a corner, but not convex, or falls with a slope that starts at zero.
    ("p^2 + q^2 - 3*p*q", [], SIDE * 2),
    ("p^3 - p^2/100", [], SIDE),
    ("100*p", [("-1", "p")], SIDE),
    # The arguments are negative in a part of the box.
    ("-1/100", [("1", "p - 1/2")], [["1/4", "3/4"]]),
    ("2*p - 1/2", [("-3", "p - 1/2")], [["1/4", "3/4"]]),
]


@pytest.mark.parametrize("kind", ["formula", "stated"])
@pytest.mark.parametrize(("constant", "atoms", "box"), FALSE_SUMS)
def test_no_cover_of_a_false_sum(constant, atoms, box, kind):
    claim = claim_of(sum_at_least_zero(constant, atoms, box, kind))
    if kind == "stated" and atoms and atoms[0][1] == "p - 1/2":
        with pytest.raises(cm.Error, match="defined all over the box"):
            claim.reduced([])
    else:
        assert not forged_cover(claim.reduced([])[0], random.Random(0))


def test_the_forger_would_find_a_cover():
    data = sum_at_least_zero("-p", [("1", "p")], [["0", "1/4"]])
    data["argument"]["cover"] = forged_cover(claim_of(data).reduced([])[0], random.Random(0))
    assert passes(data)


def test_no_cover_of_a_random_sum_that_is_negative_somewhere():
    rng, tried = random.Random(1), 0
    pieces = ["p", "1 - p", "p*q", "p + q", "q", "p^2", "p*(1 - q)", "p/(p + q)"]
    for _ in range(40):
        a, b, c, d = rng.choices(pieces, k=4)
        atoms = [(f"{rng.choice([-1, 1])}*({a})/({b})", c), (str(rng.choice([-1, 1, 2])), d)]
        data = sum_at_least_zero(
            constant := rng.choice(["0", "p", "q - p"]), atoms, [["0", "1/2"]] * 2
        )
        formula = sympy.sympify(constant) + sum(
            sympy.sympify(k) * cm.eta(sympy.sympify(x)) for k, x in atoms
        )
        places = [1e-9, 1e-3, 0.1, 0.5]
        if min(formula.subs({p: x, q: y}).evalf() for x in places for y in places) < -1e-12:
            tried += 1
            assert not forged_cover(claim_of(data).reduced([])[0], rng), (constant, atoms)
    assert tried > 15


def test_a_cover_does_not_serve_a_tighter_bound_or_a_larger_box():
    data = written(SNS.entropy_rate().subs(q=p), 0.685, p=(0.1, 1))
    data["claim"]["right"]["constant"] = "0.6846"
    assert not passes(data)
    data = written(GOLDEN.entropy_rate(), 0.67, p=(0, 0.5))
    data["claim"]["box"] = SIDE
    assert not passes(data)


def test_a_cover_must_be_whole():
    data = written(GOLDEN.entropy_rate(), 0.7, p=UNIT)
    data["claim"]["right"]["constant"] = "0.68"
    for cover in [[], ["outside"], ["zero"], ["convex"], [["split", 0, "1/4"], "bound"]]:
        data["argument"]["cover"] = cover
        assert not passes(data)
    for place in ("0", "1", "2", "-1"):
        data["argument"]["cover"] = [["split", 0, place], "bound", "outside"]
        assert not passes(data)


def test_an_edge_where_the_complexity_drops_cannot_be_left_out():
    """Its generic formula is at least 0.9 all over the box."""
    model = cm.HMM.from_edges([(0, 1, 0, 1), (1, 0, 1, "p"), (1, 0, 0, "1 - p")])
    data = written(0.9, model.statistical_complexity(), p=(0.5, 1))
    honest = data["argument"]["cases"]
    data["claim"]["box"] = SIDE
    assert not cm.prove_inequality(0.9, model.statistical_complexity(), p=UNIT)
    for inner in ([], [None], [case["certificate"] for case in honest]):
        data["argument"]["cases"] = honest + [
            {"surface": "p", "root": 0, "certificate": x} for x in inner
        ]
        assert not passes(data)


def test_a_surface_where_states_merge_cannot_be_left_out():
    complexity = CHAIN.statistical_complexity()
    data = written(0.5, complexity, p_0=(0.3, 0.4), p_1=(0.5, 0.6))
    data["claim"]["box"] = [["3/10", "1/2"], ["2/5", "3/5"]]
    data["argument"]["cover"] = forged_cover(claim_of(data).reduced([])[0], random.Random(0))
    assert data["argument"]["cover"]
    on_it = complexity.subs(p_0="p_1")
    others = [
        written(0, on_it, p_1=(0.4, 0.6)),
        written(0.5, on_it, p_1=(0.4, 0.6)),
        written(0.5, complexity.subs(p_0=0.3), p_1=(0.4, 0.6)),
        written(0.5, catalog.biased_coin("p_1").entropy_rate(), p_1=(0.4, 0.6)),
    ]
    for inner in ([], [None], *([x] for x in others)):
        data["argument"]["cases"] = [
            {"surface": "p_0 - p_1", "root": 0, "certificate": x} for x in inner
        ]
        assert not passes(data)


def test_theorems_cannot_be_turned_round_or_moved_to_another_model():
    excess, complexity = GOLDEN.excess_entropy(), GOLDEN.statistical_complexity()
    data = written(excess, complexity, p=UNIT)
    claim, [theorem] = data["claim"], data["argument"]["theorems"]
    claim["left"], claim["right"] = claim["right"], claim["left"]
    for times in ("1", "-1", "0"):
        theorem["times"] = times
        assert not passes(data)
    data = written(excess, complexity, p=UNIT)
    data["models"] += written(0, catalog.biased_coin().excess_entropy(), p=UNIT)["models"]
    data["processes"].append(None)
    data["claim"]["right"]["parts"][0]["model"] = 1
    assert not passes(data)


def test_a_true_claim_cannot_be_refuted():
    honest = json.dumps(written(GOLDEN.entropy_rate(), 0.6, p=UNIT))

    def forged(bound, inner_bound, box=SIDE, sides=None):
        data = json.loads(honest)
        inner = data["argument"]["certificate"]
        data["claim"]["right"]["constant"], inner["claim"]["right"]["constant"] = bound, inner_bound
        data["claim"]["box"] = box
        inner["argument"]["sides"] = sides or inner["argument"]["sides"]
        return data

    assert passes(forged("0.6", "0.6"))
    assert not passes(forged("0.7", "0.6"))
    assert not passes(forged("0.7", "0.7"))
    assert not passes(forged("0.7", "0.7", sides=["0.8", "0.7"]))
    assert not passes(forged("0.6", "0.6", box=[["0", "1/10"]]))
    assert not passes(json.loads(honest) | {"holds": True})


def test_a_point_just_outside_the_region_refutes_nothing():
    data = written(p, 0.5, p=UNIT)
    [value] = data["argument"]["values"]
    below = f"{value} - p + 2718281828459045235360287471352662497757247093699959574966967/10^60 - exp(1)"
    data["claim"]["positive"], data["irrationals"] = [below], ["exp(1)"]
    inner = data["argument"]["certificate"]
    assert not passes(data)
    inner["claim"]["positive"], inner["irrationals"] = [below.partition("p + ")[2]], ["exp(1)"]
    assert not passes(data)


def test_a_damaged_certificate_is_refused_or_fails():
    rng = random.Random(0)
    text = json.dumps(written(GOLDEN.entropy_rate(), GOLDEN.statistical_complexity(), p=UNIT))
    for _ in range(150):
        data = json.loads(text)
        data["claim"]["left"]["constant"] = "1/1000"
        node, key = data, rng.choice(["argument", "claim"])
        while isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
            node = node[key]
            key = rng.choice(
                [k for k in node if k != "left"] if isinstance(node, dict) else range(len(node))
            )
        node[key] = rng.choice(
            [None, [], {}, -1, 0, 7, "0", "p", "slope", "zero", True, ["slope", 0, "1"]]
        )
        with suppress(cm.InvalidInput):
            assert not passes(data) or key in ("constant", "times", 0, 1), data["argument"]


def test_a_refutation_must_refute_the_sums_that_it_states():
    h = cm.catalog.golden_mean().entropy_rate()
    honest = json.loads(cm.prove_inequality(h * h, "2/5", p=(0, 1)).to_json())
    # The same steps refute 7 h^2 <= 2/5, and are put under the true claim h^2 / 7 <= 2/5.
    larger = json.loads(cm.prove_inequality((7 * h) * h, "2/5", p=(0, 1)).to_json())
    smaller = json.loads(cm.prove_inequality((h / 7) * h, "2/5", p=(0, 1)).to_json())
    assert smaller["holds"] and cm.Proof.from_json(json.dumps(honest)).check()
    forged = smaller | {"holds": False, "argument": larger["argument"]}
    assert not cm.Proof.from_json(json.dumps(forged)).check()


@pytest.mark.parametrize("entry", ["p", "p^2"])
def test_a_product_that_fails_only_at_a_special_value_is_stated_as_it_is_there(entry):
    model = cm.catalog.markov_chain().subs(p_0="1/2", p_1=entry)
    stored = model.statistical_complexity()
    for larger in (stored * stored, stored * stored + model.excess_entropy()):
        proof = cm.prove_inequality("1/10", larger, p=(0.4, 0.9))
        assert not proof and cm.Proof.from_json(proof.to_json()).check()
        assert larger.subs(proof.counterexample) == 0
        assert "as it is at that point" in str(proof)


def test_a_special_value_at_which_a_stated_side_has_no_value():
    slope = CHAIN.statistical_complexity().subs(p_0="1/2").diff("p_1")
    assert written(slope, 0.22, p_1=(0.1, 0.9))["holds"]
    assert not written(slope, 0.21, p_1=(0.1, 0.9))["holds"]
