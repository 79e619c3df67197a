"""TikZ through pdflatex, and DOT through Graphviz."""

import html
import itertools
import re
import subprocess

import exactcm as cm
from exactcm import catalog

AWKWARD = [
    "a_1",
    "a1",
    "50%",
    "R&D",
    "&amp;",
    'say "x"',
    "\\N",
    "\\",
    "<b>",
    "x=y",
    "é",
    "e",
    "α",
    "alpha",
    "$x$",
    "{",
    "#",
    "a^b",
    "日本",
    "]",
]


def awkward():
    following = AWKWARD[1:] + AWKWARD[:1]
    return cm.HMM.from_edges([(a, b, a, 1) for a, b in zip(AWKWARD, following, strict=True)])


def gallery():
    odd_symbols = cm.HMM.from_edges(
        [
            ("A", "A", "%", "1-α"),
            ("A", "B", "%", "α"),
            ("B", "B", "%", "1-k_B"),
            ("B", "A", "&_", "k_B"),
        ]
    )
    return [
        catalog.fair_coin(),
        catalog.mess3(),
        catalog.butterfly(),
        catalog.markov_chain(3),
        catalog.nemo().mixed_states(),
        catalog.rip().bidirectional_machine(),
        catalog.sns().mixed_states(),
        catalog.sns().bidirectional_machine(),
        catalog.alternating_renewal().epsilon_machine(),
        catalog.biased_states(3, 1, 1, "1/10").epsilon_machine(),
        odd_symbols.epsilon_machine(),
    ]


def test_pictures_compile_with_the_stated_preamble(tikz, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        pictures = "\n\\newpage\n".join(cm.tikz(value) for value in [*gallery(), awkward()])
    preamble = r"\documentclass{article}\usepackage{amsmath,tikz}"
    pdf = tikz(f"{preamble}\n\\begin{{document}}\n{pictures}\n\\end{{document}}\n")
    assert pdf.read_bytes().startswith(b"%PDF")


def test_a_document_is_one_page_that_holds_all_its_text(tikz, program):
    pdf = tikz(cm.tikz(catalog.sns().epsilon_machine(), document=True))
    command = [program("pdftotext"), "-bbox", str(pdf), "-"]
    found = subprocess.run(command, capture_output=True, timeout=60).stdout.decode(errors="replace")
    [(width, height)] = re.findall(r'<page width="([\d.]+)" height="([\d.]+)"', found)
    words = re.findall(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)"', found)
    assert len(words) > 20
    for left, top, right, bottom in (map(float, word) for word in words):
        assert 0 < left < right < float(width)
        assert 0 < top < bottom < float(height) + 3


def test_names_stay_distinct_in_tikz():
    states = re.findall(r"\\node\[state.*?\{\$(.*)\$\};", cm.tikz(awkward()))
    assert len(set(states)) == len(AWKWARD)


def test_names_come_out_of_graphviz_as_they_went_in(graphviz):
    texts = re.findall(r"<text[^>]*>(.*?)</text>", graphviz(cm.dot(awkward()), "svg"))
    assert sorted(map(html.unescape, texts)) == sorted(AWKWARD + [f"{x} | 1" for x in AWKWARD])


def test_no_two_texts_overlap_as_graphviz_measures_them(graphviz):
    for value in gallery():
        drawn = graphviz(cm.dot(value), "xdot").replace("\\\n", "")
        boxes = [
            (float(x) - float(width) / 2, float(x) + float(width) / 2, float(y))
            for x, y, width in re.findall(r" T (\S+) (\S+) 0 (\S+) \d+ -", drawn)
        ]
        assert len(boxes) >= 3
        for a, b in itertools.combinations(boxes, 2):
            assert a[1] <= b[0] or b[1] <= a[0] or abs(a[2] - b[2]) >= 9


def test_graphviz_arranges_a_large_model(graphviz):
    lines = graphviz(cm.dot(catalog.markov_chain(6)), "plain").splitlines()
    assert len({tuple(line.split()[2:4]) for line in lines if line.startswith("node")}) == 64
    assert sum(line.startswith("edge") for line in lines) == 128
