import pytest
import sympy

import exactcm as cm

NAMES = ["a_b", "50%", "x&y", 'q"', "\\input", "<b>", "=1", "é", "e", "α", "Α", "A", "$x$", "中"]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("lambda", r"\lambda"),
        ("k_AB", "k_{AB}"),
        ("p1", "p_{1}"),
        ("α_0", r"\alpha_{0}"),
        ("k_on", r"k_{\mathrm{on}}"),
        ("rate", r"\mathit{rate}"),
        (r"\input{x}", r"\text{\textbackslash{}input\{x\}}"),
    ],
)
def test_names_are_written_as_a_person_would(name, code):
    coin = cm.catalog.biased_coin(sympy.Symbol(name))
    assert cm.latex(coin.probability("1")) == code
    assert code in sympy.latex(coin.entropy_rate())


def test_users_text_stays_text_and_distinct():
    codes = [cm.latex(name) for name in NAMES]
    assert len(set(codes)) == len(NAMES) and all(code.isascii() for code in codes)
    page = cm.catalog.periodic(NAMES).word_distribution(1)._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;" in page and "$x$" not in page


def test_tables_of_measures():
    model = cm.catalog.golden_mean("1/2")
    assert "0.918295834054490" in cm.latex([model.statistical_complexity(), model.entropy_rate()])
    assert "2/3" in cm.latex({"rate": model.entropy_rate()})
    with pytest.raises(cm.InvalidInput, match="object"):
        cm.latex(object())


def test_two_results_of_one_name_are_not_set_equal():
    coin, golden = cm.catalog.fair_coin(), cm.catalog.golden_mean("1/2")
    code = cm.latex(["two rates", coin.entropy_rate(), golden.entropy_rate()])
    assert r"h_\mu = 1 \\" in code and r"h_\mu = \frac{2}{3}" in code
    code = cm.latex([cm.catalog.biased_coin(x).sequence("1^n") for x in "pq"])
    assert "= p^{n} \\\\" in code and code.count("P (") == 2
    assert cm.latex([sympy.S.Half, sympy.Symbol("p")]).count(r"\displaystyle") == 2


def test_each_case_has_its_own_line_and_condition():
    first, second = cm.latex(cm.catalog.sns().sequence("0 1^n").asymptotics()).split("[10pt]")
    assert "p^{2} q" in first and "p  >  q" in first and "q  >  p" not in first
    assert "p q^{2}" in second and "q  >  p" in second


def test_a_value_follows_its_own_formula():
    code = cm.latex(cm.catalog.biased_coin("1/3").entropy_rate(), document=True)
    assert r"h_\mu = H(1/3) \approx 0.918" in code


def test_a_diagram_keeps_like_names_apart():
    edges = [("A", "A", x, p) for x, p in enumerate(("p1", "p_1", "1 - p1 - p_1"))]
    code = cm.tikz(cm.HMM.from_edges(edges))
    assert r"0} \mid \text{p1}$" in code and r"1} \mid p_{1}$" in code


@pytest.mark.parametrize(
    ("divisor", "text"), [(4, "/4"), ("p", "/p"), ("2*p", "/(2*p)"), ("4/3", "*3/4")]
)
def test_a_quotient_is_written_as_one(divisor, text):
    part = cm.catalog.biased_coin().sequence("1^n") / divisor
    assert f"P(1^n){text} = " in str(part)
    assert f"(1^n){text} = " in str(cm.prove(part, part.closed_form()))


def test_names_say_what_they_are_of():
    coins = cm.mixture([("1/2", cm.catalog.biased_coin(p)) for p in ("1/3", "1/2")])
    assert str(coins.sequence("0 1^n")).startswith("  P(0 1^n) = ")
    rate = cm.catalog.fair_coin().renyi_entropy_rate("1/2")
    assert str(rate) == "  h_(1/2) = 1" and "h_{1/2} = 1" in cm.latex(rate, document=True)
