"""Certificates about quantities name their measures, and the checker derives those from the models."""

import json
import random
import sys
from fractions import Fraction
from pathlib import Path

import pytest
from gmpy2 import mpq
from hypothesis import assume, given
from hypothesis import strategies as st
from strategies import disguised, normalised, sparse_models, syncable, unifilar, with_parameters

import exactcm as cm
from exactcm.proofs.checker.unsolved import UnsolvedMeasure
from exactcm.proofs.quantity_prover import prove_quantities
from exactcm.proofs.ties import tied

SNS = cm.catalog.sns()
MEASURES = {
    "C_mu": lambda model: model.statistical_complexity(),
    "h_mu": lambda model: model.entropy_rate(),
    "E": lambda model: model.excess_entropy(),
    "crypticity": lambda model: model.crypticity(),
    "irreversibility": lambda model: model.causal_irreversibility(),
    "C_mu_both": lambda model: model.bidirectional_machine().statistical_complexity(),
    **{
        name: lambda model, name=name: model.anatomy()[name]
        for name in ("rho_mu", "b_mu", "r_mu", "q_mu", "sigma_mu")
    },
    "T": lambda model: model.transient_information(),
    "H(L)": lambda model: model.block_entropy(3),
    "h_mu(L)": lambda model: model.entropy_rate(2),
    "E(L)": lambda model: model.excess_entropy(2),
    "I(L)": lambda model: model.mutual_information(3),
    "S": lambda model: model.synchronisation_information(),
}
SEARCHING = {
    *("exploration", "search", "synchronising", "coincidences", "shifts", "collecting"),
    *("invariant", "elimination", "partition"),
}


def parts(proof):
    claim = json.loads(proof.to_json())["claim"]
    return [part for side in ("left", "right") for part in claim[side]["parts"]]


def derived(a, b):
    """The proof after a round trip, with no measure taken on trust."""
    proof = cm.Proof.from_json(cm.prove(a, b).to_json())
    assert proof.check(), repr(proof)
    assert {part["kind"] for part in parts(proof)} <= {"measure", "formula"}
    assert "not checked" not in repr(proof)
    return proof


def assert_same_terms(quantity):
    """The checker's terms are the engine's, or have the same value at a point."""
    [[summand]] = tied([quantity._amount]).sides
    assert summand.measure
    if not (summand.terms - quantity._amount.terms).collected().vanishes():
        refuted = derived(quantity, quantity + 1)
        value = quantity.subs(refuted.counterexample).interval("1/1000")[0]
        assert abs(refuted.sides[0] - value) < 0.06


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("model", ["sns", "even", "rip", "ternary_syncable"])
def test_each_measure_is_derived(model, name):
    model = cm.catalog.get(model)()
    if name == "S" and not model.epsilon_machine().is_finite:
        quantity = MEASURES[name](model)
        assert "Its tie to a model was not checked" in repr(cm.prove(quantity, quantity))
        return
    for own in (model, model.reverse()):
        quantity = MEASURES[name](own)
        assert_same_terms(quantity)
        proof = derived(quantity, quantity)
        assert proof and (parts(proof)[0]["name"], parts(proof)[0]["reversed"]) == (
            name,
            own is not model,
        )


MODELS = st.one_of(
    unifilar(4),
    syncable(),
    sparse_models(),
    disguised(syncable(2)).map(lambda pair: pair[1]),
    with_parameters(syncable(2)),
)


@given(MODELS, st.sampled_from(["C_mu", "h_mu", "E", "b_mu", "irreversibility", "T"]))
def test_random_models(edges, name):
    with cm.limits(search_seconds=0.05):
        try:
            quantity = MEASURES[name](cm.HMM.from_edges(edges))
        except cm.Undecided:
            assume(False)
        assert_same_terms(quantity)
        assert derived(quantity, quantity)


def test_the_claim_names_measures_of_a_model():
    proof = derived(SNS.statistical_complexity(), SNS.reverse().statistical_complexity())
    assert (
        proof
        and "Cμ[P] = Cμ[P~]" in repr(proof)
        and len(json.loads(proof.to_json())["models"]) == 1
    )
    assert "every edge of the models is positive" in repr(proof)
    assert "two causal states coincide" in repr(proof)


@pytest.mark.parametrize(
    ("field", "value"), [("name", "h_mu"), ("name", "E"), ("name", "C_mu_both")]
)
def test_a_proof_is_not_one_of_another_measure(field, value):
    data = json.loads(
        cm.prove(SNS.statistical_complexity(), SNS.reverse().statistical_complexity()).to_json()
    )
    data["claim"]["left"]["parts"][0][field] = value
    assert not cm.Proof.from_json(json.dumps(data))


def test_states_that_merge_at_the_point_are_not_taken_as_distinct():
    complexity = cm.catalog.alternating_biased_coins().statistical_complexity()
    data = json.loads(cm.prove(complexity, 1).to_json())
    assert cm.Proof.from_json(json.dumps(data))
    assert "all differ" in repr(cm.Proof.from_json(json.dumps(data | {"point": ["1/3", "1/3"]})))


def test_a_double_series_has_a_certificate():
    model = cm.catalog.sns("1/2", "1/3")
    anatomy, again = model.anatomy(), cm.catalog.sns("1/2", "1/3").anatomy()
    assert "Sum" in str(anatomy.b_mu.expr) and not anatomy.b_mu._amount.terms.narrows_freely
    assert derived(anatomy.r_mu + again.b_mu, model.entropy_rate())
    refuted = derived(anatomy.b_mu, anatomy.r_mu)
    assert not refuted and "engine" not in refuted.text()
    text = json.dumps(prove_quantities(anatomy.b_mu._amount, anatomy.r_mu._amount))
    assert "double series" in text and cm.Proof.from_json(text).check()


def test_identities_between_different_derivations():
    golden, chain = cm.catalog.golden_mean(), cm.catalog.markov_chain(2)
    assert derived(golden.excess_entropy(), golden.excess_entropy(1))
    assert derived(chain.excess_entropy(), chain.block_entropy(2) - 2 * chain.entropy_rate())
    assert derived(golden.transient_information(), golden.excess_entropy())
    assert derived(golden.synchronisation_information(), golden.statistical_complexity())
    assert derived(cm.catalog.even().crypticity(), 0)


def test_a_model_of_three_hundred_states():
    rng, size = random.Random(0), 300
    weights = {(a, (a + 1) % size, 0): rng.randint(1, 3) for a in range(size)}
    weights |= {(a, rng.randrange(size), 1): rng.randint(1, 3) for a in range(size)}
    model = cm.HMM.from_edges(normalised(weights))
    assert not derived(model.statistical_complexity(), model.entropy_rate())


def test_what_is_not_derived_says_so():
    limit = cm.catalog.continuous_sns().continuous_limit("dt").excess_entropy()
    proof = cm.prove(limit + SNS.entropy_rate(), limit + SNS.reverse().entropy_rate())
    assert [part["kind"] for part in parts(proof)] == ["stated", "measure"] * 2
    loaded = cm.Proof.from_json(proof.to_json())
    assert loaded and "A_1 is taken as the stated sum. Its tie to a model was not checked." in repr(
        loaded
    )
    assert not loaded.conditions.complete


def test_family_weights_are_derived():
    for model in (SNS, SNS.reverse(), cm.catalog.ternary_syncable()):
        for family in model.epsilon_machine().families:
            proof = cm.Proof.from_json(cm.prove(family.pi, family.pi.closed_form()).to_json())
            assert proof and "π[P" in repr(proof) and "not checked" not in repr(proof)
    correlation = SNS.autocorrelation()
    assert "Its tie to a model was not checked" in repr(cm.prove(correlation, correlation))


def test_the_conditions_survive_a_round_trip():
    complexity = cm.catalog.alternating_biased_coins().statistical_complexity()
    own, listed = set(map(repr, complexity.conditions)), derived(complexity, 1).conditions
    assert "p = q: one causal state" in own and own <= set(map(repr, listed))
    assert listed.complete == complexity.conditions.complete


def test_a_refutation_says_whose_enclosures_it_rests_on():
    rate, slow = cm.catalog.mess3(0.05, 0.85).entropy_rate(), cm.catalog.sns("1e-6", "3e-6")
    assert "engine" not in repr(derived(rate, 1))
    assert "engine" not in repr(derived(cm.catalog.mess3(0.15, 0.6).excess_entropy(), 1))
    assert "rests on the engine's enclosures" in repr(derived(slow.statistical_complexity(), 1))


@pytest.mark.parametrize("measure", ["entropy_rate", "excess_entropy"])
@given(edges=sparse_models(3))
def test_plain_bounds_hold_the_value(measure, edges):
    model = cm.HMM.from_edges(edges)
    with cm.limits(search_seconds=0.05):
        low, high = getattr(model, measure)().interval()
    name = "h_mu" if measure == "entropy_rate" else "E"
    atom = UnsolvedMeasure(name, model._model, 0)
    least, most = atom.plain_bounds(mpq(1, 100))
    assert least <= Fraction(high.p, high.q) and Fraction(low.p, low.q) <= most


def claims():
    numeric, ternary = cm.catalog.sns("1/2", "1/3"), cm.AnyProcess(3)
    family = SNS.epsilon_machine().families[0]
    for name, measure in MEASURES.items():
        quantity = measure(cm.catalog.even() if name == "S" else SNS)
        yield from ((quantity, quantity), (quantity, quantity + 1))
    yield cm.catalog.even().excess_entropy(), cm.catalog.even().statistical_complexity()
    yield cm.catalog.mess3(0.05, 0.85).entropy_rate(), 1
    yield family.pi, family.pi.closed_form()
    yield from ((numeric, numeric.reverse()), (numeric, cm.catalog.even("1/2")))
    yield ternary.sequence("1 0^n"), ternary.sequence("0^n 1")
    yield SNS.sequence("0 1^n"), SNS.reverse().sequence("0 1^n")


def files_called(function, *arguments):
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        result = function(*arguments)
    finally:
        sys.setprofile(None)
    root = Path(cm.__file__).parent
    return result, {Path(f).relative_to(root) for f in files if Path(f).is_relative_to(root)}


def is_the_engines(path):
    """Anything that searches, or that derives or encloses a measure."""
    return (
        path.stem in SEARCHING
        or path.parts[0] in ("beliefs", "measures")
        or (path.parts[0] == "machines" and path.stem != "sequence_terms")
        or (path.parts[0] == "proofs" and path.parts[1] != "checker")
        or path.parts[:2] in (("quantities", "proved"), ("quantities", "floats"))
    )


def test_checking_runs_none_of_the_engines_search():
    for a, b in claims():
        text = cm.prove(a, b).to_json()
        passed, files = files_called(lambda text: cm.Proof.from_json(text).check(), text)
        assert passed and Path("proofs/checker/verdict.py") in files
        assert not list(filter(is_the_engines, files)), text[:2000]


def test_a_search_would_be_seen():
    _, files = files_called(cm.catalog.sns().statistical_complexity)
    assert {"exploration", "elimination"} <= {path.stem for path in filter(is_the_engines, files)}


def test_bounds_that_stay_wide_show_no_flaw():
    """The reversal's Cμ is that of a tree, which no budget gives to 40 places."""
    first = [(0, 1, 0, "1/2"), (0, 2, 1, "1/2"), (1, 2, 1, "1/50"), (1, 2, 0, "49/50")]
    model = cm.HMM.from_edges([*first, (2, 1, 1, "1/9"), (2, 0, 0, "8/9")])
    forward, backward = model.statistical_complexity(), model.reverse().statistical_complexity()
    data = json.loads(cm.prove(forward, backward).to_json())
    data["argument"]["places"] = 40
    with cm.limits(search_seconds=0.05):
        left = Fraction(f"{forward:.40f}")
        data["argument"]["sides"] = [str(left), "100"]
        assert not cm.Proof.from_json(json.dumps(data)).check()
        middle = sum(model.reverse().statistical_complexity().interval()) / 2
        data["argument"]["sides"][1] = str(Fraction(f"{float(middle):.15f}"))
        with pytest.raises(cm.Undecided, match="too wide"):
            cm.Proof.from_json(json.dumps(data)).check()
