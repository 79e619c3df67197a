"""Formulas for print: they are short, and whoever reads them back gets the value of the quantity."""

import json
import pickle
from fractions import Fraction

import pytest
import strategies
import sympy
from cross_examination.brute_force.formulas import Unreadable, value_of
from cross_examination.latex_reader import read_latex
from cross_examination.page_reader import Page, derivation_page
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import exactcm as cm
from exactcm.api.report import Report
from exactcm.api.report_kinds import LawReport
from exactcm.render import layout, printers
from exactcm.render.formulas import shortening
from exactcm.render.formulas.normal_forms import NormalForms
from exactcm.render.formulas.shortening import Shown, shortened
from exactcm.render.formulas.trees import plus, times
from exactcm.render.symbols import member

p, q = sympy.symbols("p q")
n, t = cm.n, cm.t
MEASURES = ["statistical_complexity", "entropy_rate", "excess_entropy"]


def model(text):
    return cm.HMM.from_edges([tuple(row.split(None, 3)) for row in text.split(";")])


def point_for(result):
    return {x: Fraction(3 + 2 * k, 17) for k, x in enumerate(result.parameters)}


def assert_reads_back(quantity):
    """As text and as LaTeX, by readers that share no code with the engine."""
    point, formula = point_for(quantity), quantity.formula()
    value = pytest.approx(float(quantity.subs(point)), abs=1e-8)
    assert Page(str(formula), point).value() == value
    assert Page(read_latex(cm.latex(quantity)), point).value() == value
    return formula


def test_many_pairs_of_conjugates_are_numbered():
    edges = "0 1 0 1; 1 1 1 2/3; 1 2 0 1/3; 2 1 1 3/4; 2 3 1 1/4; 3 0 0 1/4; 3 0 1 3/4"
    machine = model(edges).epsilon_machine()
    formula = assert_reads_back(machine.causal_irreversibility())
    assert "c_1₊*λ₊" in str(formula)


def test_a_common_denominator_is_named_once():
    edges = "0 0 1 p; 0 1 0 1-p; 1 0 1 q; 1 2 0 1-q; 2 0 1 a; 2 2 0 1-a"
    excess = model(edges).excess_entropy()
    formula = assert_reads_back(excess)
    assert len(str(excess.expr)) == 645 and len(str(formula)) < 200
    assert [str(name) for name in formula.definitions] == ["Z"]
    assert len(str(formula.body)) + len(str(formula.definitions)) < 645 / 2


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (lambda: cm.catalog.periodic("00001").excess_entropy(), "log2(5)"),
        (lambda: cm.catalog.periodic("000001").excess_entropy(), "log2(6)"),
        (lambda: cm.catalog.even("1/2").block_entropy(4), "13/6 + 3*log2(3)/4"),
        (lambda: cm.catalog.golden_mean().statistical_complexity(), "H(1/(2 - p))"),
        (
            lambda: cm.catalog.nemo().statistical_complexity().diff("p"),
            "2*log2(1 - p)/(3 - 2*p)**2",
        ),
        (lambda: cm.catalog.sns().statistical_complexity(), "Sum(eta(π_n), (n, 0, oo))"),
        (lambda: cm.catalog.sns().entropy_rate(), "Sum(eta(π_n - π_(n+1)), (n, 1, oo)) - eta(π_0)"),
    ],
)
def test_bodies_are_those_of_a_paper(build, text):
    assert str(assert_reads_back(build())).splitlines()[0].strip() == text


def test_common_powers_cancel():
    rows = "A A 0 (1-p)*(1-e); A B 1 p*(1-e); B B 1 (1-p)*(1-e); B A 0 p*(1-e); "
    erased = model(rows + "A A 2 (1-p)*e; A B 2 p*e; B B 2 (1-p)*e; B A 2 p*e")
    family = erased.epsilon_machine().family("0 2^n")
    assert "P(0 | 0 2^n) = (1 - e)*(1 + (1 - 2*p)**(n + 1))/2" in str(family)
    assert not family.transition("0").has(sympy.Symbol("e") ** n)
    assert "e**n*H((1 + (1 - 2*p)**(n + 1))/2)" in str(assert_reads_back(erased.entropy_rate()))


def test_words_do_not_read_as_numbers():
    machine = model("A A 0 1/2; A B 0 1/2; B B 0 1/3; B C 1 2/3; C A 2 1").epsilon_machine()
    assert r"\mathtt{2}\;\mathtt{0}^{n+1}" in cm.latex(machine)
    pairs = cm.latex(cm.catalog.rrxor("1/2", "1/2").reverse().epsilon_machine().reverse())
    assert "0 1" not in pairs and "1 0" not in pairs


def sns_ratio():
    source = cm.catalog.sns()
    return source.excess_entropy() / source.statistical_complexity()


@pytest.mark.parametrize(
    "build",
    [
        lambda: cm.catalog.biased_states().excess_entropy(),
        lambda: cm.catalog.binary_syncable().excess_entropy(),
        lambda: cm.catalog.ising().entropy_rate(),
        lambda: cm.catalog.sns().transient_information(),
        lambda: cm.catalog.sns().entropy_rate().diff("p", 2),
        lambda: cm.catalog.sns().entropy_rate() ** 2 * cm.catalog.sns().statistical_complexity(),
        lambda: sns_ratio().diff("q"),
        lambda: cm.catalog.continuous_sns().continuous_limit("dt").excess_entropy(),
        lambda: cm.Renewal("exp(-a)*a^n/factorial(n)").entropy_rate(),
        lambda: cm.catalog.golden_mean("exp(1)/3").excess_entropy(),
        # Roots of either sign, conjugate coefficients of either sign, and a cubic.
        lambda: model("A A 0 1-p; A B 0 p; B C 0 1; C B 0 q; C A 1 1-q").entropy_rate(),
        lambda: model("A A 0 1/2; A B 0 1/2; B A 0 1/4; B B 0 1/4; B A 1 1/2").entropy_rate(),
        lambda: model("A A 0 1/3; A B 0 2/3; B C 0 1; C A 0 1/2; C A 1 1/2").excess_entropy(),
        lambda: model(
            "A A 0 exp(-p); A B 1 1-exp(-p); B A 0 sqrt(2)-1; B B 2 2-sqrt(2)"
        ).crypticity(),
    ],
)
def test_each_kind_of_formula_reads_back(build):
    assert_reads_back(build())


@settings(max_examples=25)
@given(
    strategies.with_parameters(strategies.unifilar(3) | strategies.syncable(2, 1)),
    st.sampled_from(MEASURES),
)
def test_random_formulas_read_back(edges, name):
    try:
        with cm.limits(seconds=1, search_seconds=0.2):
            quantity = getattr(cm.HMM.from_edges(edges), name)()
            formula = assert_reads_back(quantity)
    except (cm.Undecided, Unreadable):
        assume(False)
    point = point_for(quantity)
    whole = formula.body.subs(formula.definitions.items())
    assert value_of(whole, point) == pytest.approx(float(quantity.subs(point)), abs=1e-9)


def _combined(parts):
    pairs = st.tuples(parts, parts)
    logarithms = parts.map(lambda x: sympy.log(1 + x**2) if x.is_Add else sympy.log(x**2 / 3))
    return st.one_of(
        st.lists(parts, min_size=2, max_size=5).map(lambda x: plus(*x)),
        st.lists(parts, min_size=2, max_size=4).map(lambda x: times(*x)),
        pairs.map(lambda x: x[0] - x[1]),
        pairs.map(lambda x: x[0] / x[1]),
        st.tuples(parts, st.sampled_from([2, -1, -2, 3])).map(lambda x: x[0] ** x[1]),
        logarithms,
        logarithms.map(lambda x: x / sympy.log(2)),
        pairs.map(lambda x: sympy.log(x[0] ** 2 * (1 + x[1] ** 2 / 2) / q)),
        parts.map(lambda x: cm.H(1 / (2 + x**2))),
        parts.map(lambda x: sympy.sqrt(1 + x**2)),
        parts.map(lambda x: sympy.exp(-1 / (1 + x**2))),
    )


LEAVES = [p, q, 1 - p, -q, sympy.S(3), sympy.S(-2) / 7, sympy.Sum(p**n * (n + 1), (n, 1, 3))]


@settings(max_examples=120)
@example(sympy.log(p * (1 + q / 2) / q), 99)
@given(
    st.recursive(st.sampled_from(LEAVES), _combined, max_leaves=14), st.sampled_from([12, 20, 99])
)
def test_any_expression_is_printed_as_what_it_is(formula, room):
    """Also where narrow lines cut it at every place that they can."""
    point = {p: sympy.Rational(3, 11), q: sympy.Rational(5, 13)}
    value = sympy.N(formula.xreplace({LEAVES[-1]: LEAVES[-1].doit()}).subs(point), 30)
    assume(value.is_finite and value.is_real and abs(value) < 1e6)
    assume(not formula.has(sympy.nan, sympy.zoo))
    codes = " ".join(layout.pieces(formula, room)), printers.Latex(is_flat=True).doprint(formula)
    for text in (printers.text(formula), *map(read_latex, codes)):
        assert Page(text, point).value() == pytest.approx(float(value), abs=1e-9)


@pytest.mark.parametrize("name", ["Z", "pi", "lambda", "c", "n", "g_1"])
def test_no_part_takes_the_name_of_a_parameter(name):
    edges = f"A A 0 {name}/2; A B 0 1-{name}/2; B A 0 1/4; B B 0 (1-x)/2; B A 1 (1+2*x)/4"
    quantity = model(edges).excess_entropy()
    formula, point = quantity.formula(), point_for(quantity)
    assert not {str(x).split("_")[0] for x in formula.definitions} & {name.split("_")[0], "x"}
    whole = formula.body.subs(formula.definitions.items())
    assert value_of(whole, point) == pytest.approx(float(quantity.subs(point)))


@pytest.mark.parametrize(("name", "code"), [("eta", r"\eta"), ("H", "H"), ("pi", r"\pi")])
def test_a_parameter_does_not_read_as_a_function(name, code):
    x = sympy.Symbol(name)
    assert cm.latex(x * (1 - x)) == code + r" \cdot (1 - " + code + ")"
    assert cm.latex(p * (1 - p)) == "p (1 - p)"
    long = x * sympy.Add(*(p**k for k in range(9)))
    assert layout.pieces(long, 12)[1].startswith(r"\times \Bigl(")


def test_weights_do_not_take_the_name_of_a_parameter():
    source = model(
        "A B 0 pi_0; A A 1 1-pi_0; B B 0 1/5; B C 0 2/5; B A 1 2/5; C C 0 1/2; C A 1 1/2"
    )
    text = str(Report(source))
    assert "π" not in text and "  ρ_0 = " in text and "Cμ = Sum(eta(ρ_n), (n, 0, oo))" in text


def test_a_measure_does_not_take_the_name_of_a_parameter():
    source = cm.catalog.sns("E", "chi")
    assert str(source.excess_entropy()).startswith("  excess_entropy = ")
    assert "χ = Cμ - excess_entropy" in str(report := Report(source))
    assert r"\text{crypticity} = C_\mu - \mathbf{E}" in cm.latex(report)


def test_laws_do_not_take_the_name_of_a_parameter_or_a_number():
    process = cm.Renewal("f^2*t*exp(-f*t)")
    text = str(LawReport(process))
    assert "law g(t) = " in text and "f(t)" not in text
    value = float(process.excess_entropy().subs(f=2))
    assert derivation_page(text, {"f": 2}).value("E") == pytest.approx(value)
    excess = cm.Renewal("2*t*exp(-t^2)").excess_entropy()
    text = str(excess.formula())
    assert "ρ(t) = 2*exp(-t**2)/sqrt(pi)" in text and "4*t*exp(-t**2)/sqrt(pi)" in text
    assert Page(text).value() == pytest.approx(float(excess))


def test_the_items_of_a_list_keep_their_names_apart():
    chi, others = cm.catalog.nemo().crypticity(), cm.catalog.nemo("a", "b").crypticity()
    code = cm.latex([chi, cm.catalog.golden_mean("Z"), others])
    assert "Z =" not in code and code.count("Y =") == code.count("W =") == 1
    assert "Z =" not in cm.latex({"χ": chi, "size": sympy.Symbol("Z")})


@pytest.mark.parametrize("chance", ["1/2", "a", "(a - 1)/2"])
@pytest.mark.parametrize("name", ["entropy_rate", "excess_entropy"])
def test_series_that_were_merged_print_as_one_binary_entropy(chance, name):
    """The golden mean through an erasure channel: the flow of 0 is a multiple of the last flow of 1."""
    rows = f"A B 1 ({chance})*(1-e); A B 2 ({chance})*e; A A 0 (1-{chance})*(1-e); "
    quantity = getattr(model(rows + f"A A 2 (1-{chance})*e; B A 0 1-e; B A 2 e"), name)()
    point = {x: Fraction(5, 3) if "- 1" in chance else Fraction(2, 7) for x in quantity.parameters}
    point[quantity.parameters[-1]] = Fraction(1, 3)
    text = str(quantity.formula())
    assert text.count("Sum") == 1 and "e**n*H(" in text
    assert Page(text, point).value() == pytest.approx(float(quantity.subs(point)))


def test_a_derivation_without_formulas_reads_as_a_paper():
    rows = (
        "A A 0 3/5; A A 1 1/10; A B 0 1/10; A B 1 1/5; B A 0 1/5; B A 1 1/20; B B 0 1/4; B B 1 1/2"
    )
    text = str(report := Report(model(rows)))
    assert "has infinitely many causal states" in text and "Ξ is undefined" in text
    assert "hμ = 0.9749" in text and "eta(x)" not in text and "ndecided" not in text
    low, high = json.loads(json.loads(report.to_json())["measures"]["entropy_rate"]["bounds"])
    assert low < 0.9749202 < high


def test_a_run_of_bounded_length_is_only_in_the_json():
    report = Report(model("A B 0 a; A C 1 1-a; B A 0 b; B C 1 1-b; C A 2 1"))
    assert "Refuted" not in str(report) and "The sequence" in str(Report(cm.catalog.even()))
    reversal = json.loads(report.to_json())["machine"]["runs"]["reversal"]
    assert not cm.Proof.from_json(json.dumps(reversal))


def test_a_semi_markov_derivation_names_its_laws():
    edges = [("A", "B", 0, 1, "k*exp(-k*t)"), ("B", "A", 1, "p", "t*exp(-t)")]
    edges += [("B", "C", 2, "1-p", "exp(-t)"), ("C", "B", 3, 1, "k*exp(-k*t)")]
    text, point = str(LawReport(process := cm.SemiMarkov(edges))), {"k": 2, "p": "1/3"}
    assert "Integral(t*eta(f_2(t))" in text and "Integral(eta(π(t))" in text
    value = float(process.excess_entropy().subs(point))
    assert derivation_page(text, point).value("E") == pytest.approx(value)


def test_a_law_of_durations_is_not_used_at_zero():
    edges = [("A", "B", 0, 1, "n*r^(n-1)*(1-r)^2"), ("B", "A", 1, 1, "2^(-n)")]
    text = str(LawReport(process := cm.SemiMarkov(edges)))
    page, process = derivation_page(text, {"r": "1/20"}), process.subs(r="1/20")
    assert "for n ≥ 1" in text
    assert page.value("E") == pytest.approx(float(process.excess_entropy()))
    assert page.value("bμ") == pytest.approx(float(process.anatomy()["b_mu"]))


def test_half_of_a_binary_entropy_is_eta():
    [found] = shortened([Shown(q * cm.H(p) - q * cm.eta(p))])
    assert printers.text(found.body) == "q*eta(1 - p)"


def test_a_root_of_higher_degree_is_named():
    excess = cm.catalog.tent_map().excess_entropy()
    assert Page(str(excess.formula())).value() == pytest.approx(float(excess))
    assert r"\lambda = \max \{x \in \mathbf{R} : x^{3} - 2 x - 2 = 0\}" in cm.latex(excess)


def test_a_derivation_uses_what_it_has_defined():
    text = str(Report(cm.catalog.sns()))
    assert "E = 2*Cμ - Sum((n + 1)*eta(π_n - π_(n+1)), (n, 1, oo))" in text
    assert "χ = Cμ - E" in text and "hμ has no formula" in str(Report(cm.catalog.noisy_chain()))


@pytest.mark.parametrize("law", ["(n+1)*r^n*(1-r)^2", "r^2*t*exp(-r*t)"])
def test_the_derivation_of_a_law_reads_back(law):
    process = cm.Renewal(law)
    page = derivation_page(str(LawReport(process)), {"r": "1/3"})
    assert page.value("E") == pytest.approx(float(process.excess_entropy().subs(r="1/3")))


def test_elementary_integrals_are_worked_out():
    edges = [("A", "B", 0, 1, "k*exp(-k*t)"), ("B", "A", 1, "p", "t*exp(-t)")]
    edges += [("B", "C", 2, "1-p", "exp(-t)"), ("C", "B", 3, 1, "k*exp(-k*t)")]
    finite = cm.SemiMarkov(edges).anatomy()["b_mu"].finite
    assert (
        str(assert_reads_back(finite)).count("Integral") == 1 < str(finite.expr).count("Integral")
    )


def test_a_formula_prints_pickles_and_exports():
    formula = cm.catalog.biased_states().entropy_rate().formula()
    again = pickle.loads(pickle.dumps(formula))
    assert (str(again), cm.latex(again)) == (str(formula), cm.latex(formula))
    assert again.definitions.keys() == formula.definitions.keys()
    assert r"\lambda_{\pm}" in formula._repr_html_()


@pytest.mark.parametrize(
    ("left", "right", "holds"),
    [
        (cm.eta(p * q), p * cm.eta(q) + q * cm.eta(p), True),
        (cm.eta(p * q), p * cm.eta(q) + p * cm.eta(p), False),
        (cm.H(p), cm.eta(p) + cm.eta(1 + p), False),
        (sympy.sqrt(p**2), p, False),
        (sympy.sqrt(p * q), sympy.sqrt(p) * sympy.sqrt(q), False),
        (sympy.Sum(n * p**n, (n, 0, sympy.oo)), p / (1 - p) ** 2, True),
        (sympy.Sum(p**n, (n, 1, sympy.oo)), 1 / (1 - p), False),
        (sympy.Integral(t**2 * sympy.exp(-p * t), (t, 0, sympy.oo)), 2 / p**3, True),
        (sympy.Integral(sympy.exp(-p * t), (t, 1, sympy.oo)), 1 / p, False),
        (sympy.Integral(sympy.exp(-(t**2)), (t, 0, sympy.oo)), 1 / t, False),
    ],
)
def test_only_identities_are_proved(left, right, holds):
    assert NormalForms([left, right]).are_equal(left, right) == holds


def test_a_form_that_is_not_proved_is_not_shown(monkeypatch):
    quantity = cm.catalog.nemo().excess_entropy()
    write = shortening.FormulaWriter.__call__
    monkeypatch.setattr(shortening.FormulaWriter, "__call__", lambda *x: write(*x) + p / 10**30)
    formula = quantity.formula()
    assert formula.body == quantity.expr and not formula.definitions


def test_a_sequence_is_used_only_where_its_formula_holds():
    weight = p * (1 - q) ** n + q * (1 - p) ** n
    name = member("pi", 2)(n)
    formulas = [Shown(weight, name, 2), Shown(weight, None, 2), Shown(weight, None, 1)]
    formulas.append(Shown(sympy.Sum(cm.eta(weight), (n, 0, sympy.oo))))
    assert [x.body.has(name.func) for x in shortened(formulas)] == [False, True, False, False]


def test_a_spent_budget_leaves_the_plain_formula():
    quantity = cm.catalog.nemo().excess_entropy()
    plain = quantity.expr
    with cm.limits(seconds=1e-9):
        assert quantity.formula().body == plain
    assert quantity.formula().definitions


def test_fragments_fit_an_article(pdflatex):
    ternary = cm.catalog.ternary_syncable()
    values = [ternary.excess_entropy(), ternary.epsilon_machine(), sns_ratio().diff("p")]
    values += [cm.catalog.nemo().word_distribution(4), cm.catalog.ising().excess_entropy()]
    body = "\n\n".join(f"\\[ {cm.latex(x)} \\]" for x in values)
    page = f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}{body}\\end{{document}}"
    assert "Overfull \\hbox" not in pdflatex(page).with_suffix(".log").read_text(errors="replace")
