"""Lyapunov exponents and the dimension of the beliefs."""

import numpy as np
import pytest
import sympy

import exactcm as cm
from exactcm.api.processes.measures import process_of
from exactcm.measures.lyapunov import Contraction


def noisy_chain(p, e):
    return cm.HMM.from_emissions(
        [[f"1 - {p}", p], [p, f"1 - {p}"]], [[f"1 - {e}", e], [e, f"1 - {e}"]]
    )


def simulated_exponents(model):
    """By orthogonalising the product of the matrices along one path."""
    matrices = {x: np.array(model.matrix(x), dtype=float) for x in model.alphabet}
    frame, rates, steps = np.eye(len(model.states)), 0, 6_000
    for symbol in model.sample(steps, seed=0).tolist():
        frame, triangle = np.linalg.qr(matrices[symbol].T @ frame)
        rates += np.log2(np.abs(np.diag(triangle))) / steps
    return rates[1:] - rates[0]


def test_a_noisy_chain_with_disjoint_images():
    model = noisy_chain("1/10", "1/10")
    [exponent] = model.lyapunov_exponents()
    assert str(exponent.evalf(6)) == "-2.26267"
    assert str(model.complexity_dimension().evalf(5)) == "0.33880"
    ratio = model.entropy_rate().evalf(40) / -exponent.evalf(40)
    assert abs(model.complexity_dimension().evalf(30) - ratio) < 1e-29


def test_overlapping_images_give_only_an_upper_bound():
    model = noisy_chain("1/10", "1/6")
    low, high = model.complexity_dimension().interval()
    bound = float(model.entropy_rate()) / -float(model.lyapunov_exponents()[0])
    assert low == 0 and bound <= high < bound + 1e-5
    with pytest.raises(cm.Undecided, match="proved to lie in"):
        model.complexity_dimension().evalf(3)


@pytest.mark.parametrize(
    "model",
    [cm.catalog.mess3("1/20", "17/20"), cm.catalog.mess3("1/5", "1/2"), noisy_chain("4/5", "1/10")],
)
def test_exponents_enclose_a_simulation(model):
    simulated = simulated_exponents(model)
    for exponent, value in zip(model.lyapunov_exponents(), simulated, strict=True):
        low, high = exponent.interval()
        assert low - 0.05 < value < high + 0.05 and high - low < 0.5
    assert (
        model.complexity_dimension().interval()[1]
        > float(model.entropy_rate().evalf(4)) / -simulated[0] - 0.05
    )


def test_countable_beliefs_have_no_dimension():
    source, coins = cm.catalog.sns("1/2", "1/3"), cm.catalog.alternating_biased_coins("3/4", "1/4")
    assert source.lyapunov_exponents() == (-sympy.oo,)
    assert source.complexity_dimension().expr == coins.complexity_dimension().expr == 0


def test_the_minimal_representation_is_used():
    # These hidden states have a fractal set of beliefs, but the symbols are independent.
    model = cm.HMM({0: [["1/3", "1/6"], ["1/10", "2/5"]], 1: [["1/8", "3/8"], ["1/3", "1/6"]]})
    assert model.lyapunov_exponents() == () and model.complexity_dimension().expr == 0


def test_a_singular_symbol_leaves_the_last_exponent_infinite():
    first, *_, last = cm.catalog.two_groups("1/2", "1/3").lyapunov_exponents()
    assert last == -sympy.oo
    with pytest.raises(cm.Undecided, match="at most -"):
        first.interval()


def test_parameters_are_substituted_later():
    model = noisy_chain("p", "e")
    quantities = [*model.lyapunov_exponents(), model.complexity_dimension()]
    assert cm.lambdify("p e", quantities)(0.1, 0.1) == pytest.approx([-2.26267, 0.33880], abs=1e-5)
    assert quantities[1].subs(p="1/2", e="1/10").expr == 0


def test_long_entries_get_shorter_words():
    model = cm.catalog.mess3(sympy.Rational(1, 10**20_000), "17/20")
    contraction = Contraction(process_of(model))
    assert contraction._words()[1] < 4
    with cm.limits(seconds=0.001), pytest.raises(cm.LimitExceeded):
        contraction._words()
