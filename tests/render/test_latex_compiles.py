import pytest

import exactcm as cm
from exactcm.api.report import Report

NAMES = ["a_b", "50%", "x&y", 'q"', "\\input", "<b>", "=1", "é", "α", "$x$", "中", "[1]", "#^~"]


def results():
    sns, awkward = cm.catalog.sns("lambda_1", "k_BA"), cm.catalog.periodic(NAMES)
    cubic = cm.catalog.biased_states(3, 1, 2, "1/20")
    runs, ternary = sns.sequence("0 1^n"), cm.AnyProcess(3)
    limit = cm.catalog.continuous_sns().continuous_limit("dt")
    formulas = [
        sns,
        awkward,
        cubic,
        sns.epsilon_machine(),
        awkward.epsilon_machine(),
        cubic.epsilon_machine(),
        sns.mixed_states(),
        sns.bidirectional_machine(),
        sns.excess_entropy(),
        sns.anatomy(),
        sns.power(1),
        runs,
        runs.recurrence(),
        sns.epsilon_machine().conditions,
        sns.power_spectrum(),
        limit,
        limit.entropy_rate(),
        awkward.word_distribution(2),
        [cubic.entropy_rate(), cubic.excess_entropy()],
        {name: sns.entropy_rate() for name in NAMES[:3]},
    ]
    proofs = [
        cm.prove(runs, runs.closed_form()),
        cm.prove(runs, "2^(-n)"),
        cm.prove(sns, sns.reverse()),
        cm.prove(awkward, sns),
        cm.prove(ternary.sequence("1 0^n"), ternary.sequence("0^n 1")),
        cm.prove(sns.excess_entropy(), sns.entropy_rate()),
        cm.prove(sns.statistical_complexity(), sns.reverse().statistical_complexity()),
        cm.prove(sns.epsilon_machine().families[0].pi, runs),
    ]
    return formulas, proofs


def test_fragments_need_only_amsmath(pdflatex):
    formulas, proofs = results()
    body = [f"\\[ {cm.latex(value)} \\]" for value in formulas] + [
        cm.latex(proof) for proof in proofs
    ]
    page = (
        "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n"
        + "\n\n".join(body)
        + "\n\\end{document}"
    )
    assert pdflatex(page).stat().st_size > 10_000


@pytest.mark.parametrize("whole", ["results", "reports"])
def test_documents_fit_the_page(pdflatex, whole):
    names = ("sns", "rip", "ternary_syncable", "binary_syncable", "mess3")
    values = (
        [Report(cm.catalog.get(name)()) for name in names]
        if whole == "reports"
        else list(results())
    )
    log = pdflatex(cm.latex(values, document=True)).with_suffix(".log").read_text(errors="replace")
    assert "Overfull" not in log
