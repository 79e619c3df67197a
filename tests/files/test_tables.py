"""Edge tables as people and spreadsheets write them."""

import csv

import pytest
import sympy

import exactcm as cm

HEADER = "source,target,symbol,probability\n"
EVEN = cm.HMM.from_edges([("A", "A", 0, "1/4"), ("A", "B", 1, "3/4"), ("B", "A", 1, 1)])
BODY = "A,A,0,1/4\nA,B,1,3/4\nB,A,1,1\n"


@pytest.fixture
def load(tmp_path):
    def written(text, name="model.csv", **options):
        (tmp_path / name).write_bytes(text.encode(options.get("encoding", "utf-8")))
        return cm.load(tmp_path / name, **options)

    return written


def coin(first, second, header=HEADER):
    return f'{header}A,A,0,"{first}"\nA,A,1,"{second}"\n'


def probabilities(model):
    return [str(p) for *_, p in model.edges()]


TABLES = {
    "plain": HEADER + BODY,
    "tabs": (HEADER + BODY).replace(",", "\t"),
    "spaces": (HEADER + BODY).replace(",", "   "),
    "padded": (HEADER + BODY).replace(",", " ,\N{NO-BREAK SPACE}"),
    "old line ends": (HEADER + BODY).replace("\n", "\r"),
    "spreadsheet": "\ufeffsep=;\r\nEven;;;\r\n;;;\r\nSOURCE;Target;Symbol;Probability\r\n"
    "A;A;0;0,25\r\n;;;\r\nA;B;1;,75\r\nB;A;1;1,000",
    "title that names the columns": "Source, target symbol and probability\n" + HEADER + BODY,
    "title with a quote": '"Even process\n' + HEADER + BODY,
    "other order and names": "Prob,Emission,To,From\n25%,0,A,A\n75 %,1,B,A\n100%,1,A,B\n",
    "percent in the header": "from,to,symbol,Probability (%)\nA,A,0,25\nA,B,1,75%\nB,A,1,100\n",
    "index and notes": ",source,target,symbol,probability,note\n"
    '0,A,A,0,.25,"stays,\nput"\n1,A,B,1,7.5E-01,\n2,B,A,1,1.0\n',
    "remarks and totals": HEADER + ",,-,\n# A,first\n" + BODY + "Total,,2,2\n",
    "repeated header": HEADER + "A,A,0,1/4\n" + HEADER + "A,B,1,3/4\nSecond part\nB,A,1,1\n",
    "markdown": "| source | target | symbol | probability |\n|---|---|:-:|--:|\n"
    + "".join(f"| {row.replace(',', ' | ')} |\n" for row in BODY.split()),
    "formatted symbols": HEADER + "A,A,0.0,¼\nA,B,1E+00,=3/4\nB,A,１,'1\n",
    "repeated edges": HEADER + "A,A,0,1/8\nA,A,0,1/8\nA,B,1,3/4\nB,A,1,1\n",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_ordinary_tables(load, text):
    model = load(text)
    assert (model, model.states, model.alphabet) == (EVEN, ("A", "B"), (0, 1))


FAULTS = [
    ("", "line 1: there is no header"),
    (BODY, "line 1: there is no header"),
    ("Title\nsource,target,symbol\n", "line 2: the header has no column 'probability'"),
    (HEADER, "line 1: there are no edges"),
    ("source,target,symbol,symbol,probability\n", "line 1: two columns are named 'symbol'"),
    (HEADER + "A,A,0,0,25\n", "line 2: there are more cells than columns; if '0,25' is one"),
    (HEADER + "\nA,A,,1\n", "line 3: the symbol is missing"),
    (HEADER + "A,A,0,1\n,,1,1\n", "line 3: the source is missing"),
    (HEADER + "A,A,0,1\nA\n", "line 3: the target is missing"),
    (HEADER + "A,A,0,1\nA;A;1;1\n", "line 3: the target is missing"),
    (HEADER + 'A,"A,0,1\nB,A,1,1\n', 'line 2: a cell runs over several lines; is a closing "'),
    (HEADER + "A,A,0,1/2\nA,a,1,1/2\n", "line 3: no edge leaves the state 'a'"),
    (HEADER + BODY + "#B,A,0,1\n", "line 5: '#B' may be a remark or a state"),
    (HEADER + "A,A,#REF!,1\n", "line 2: '#REF!' is a spreadsheet's error"),
    (coin("0.333", "0.666"), r"line 2 \(with 3\): .* 'A' sum to 999/1000, 1/1000 short of 1"),
    (coin(1, "-1/2"), "line 3: the probability '-1/2' is negative"),
    (coin(1, "1/0"), "line 3: it divides by zero"),
    (coin(1, "NaN"), "line 3: .* not a finite number"),
    (coin(1, "n/a"), "line 3: .* marks a missing value"),
    (coin("2-Jan", 1), "line 2: the probability '2-Jan' looks like a date"),
    (coin(1, "1/2/2020"), "line 3: .* looks like a date"),
    (coin(1, "__import__('os').getcwd()"), "line 3: cannot read"),
    (HEADER + BODY + "#parameter,,x,1\n", "line 5: a parameter needs a new identifier"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS)
def test_a_fault_is_named_with_its_line(load, text, message):
    with pytest.raises(cm.InvalidModel, match=f"model.csv, {message}"):
        load(text)


def test_counts_are_scaled_on_request_unless_ambiguous(load):
    assert probabilities(load(coin(10, 30), normalize=True)) == ["1/4", "3/4"]
    assert probabilities(load(coin("0,125", "0,375"), normalize=True)) == ["1/4", "3/4"]
    with pytest.raises(
        cm.InvalidModel, match=r"line 3: '1,200' is ambiguous; write 1200 .* 1,2000"
    ):
        load(coin(400, "1,200"), normalize=True)
    with pytest.raises(cm.InvalidModel, match=r"line 3: '1.200' is ambiguous"):
        load(coin(400, "1.200").replace(",", ";"), normalize=True)


def test_decimals_are_exact_unless_only_floats_make_a_model(load):
    exact = load(coin("0.3333333333333333", "0.6666666666666667"))
    assert exact.probability("0") == sympy.Rational(3333333333333333, 10**16)
    assert probabilities(load(coin(1 / 3, 2 / 3))) == ["1/3", "2/3"]
    with pytest.raises(cm.InvalidModel, match="normalize=True"):
        load(coin("0.333333333", "0.666666666"))


def test_a_comma_in_a_call_is_decimal_only_where_it_can_be_nothing_else(load):
    for typed, meant in [
        ("sqrt(0,5)", "sqrt(1/2)"),
        ("-log(0,5)", "log(2)"),
        ("log(2)*1,25", "5*log(2)/4"),
        ("binomial(4,2)/7,5", "4/5"),
        ("binomial((2,5)*2,2)/20", "1/2"),
    ]:
        assert load(coin(typed, f"1 - ({typed})")) == load(coin(meant, f"1 - {meant}"))
    with pytest.raises(cm.InvalidModel, match=r"line 2: the comma in 'log\(p\+1,2\)' is ambig"):
        load(coin("log(p+1,2)", "1 - log(p+1,2)"))
    law = load(f'{HEADER.strip()},law\n#renewal,,,,"binomial(n+2,2)/2^(n+3)"\n')
    assert "F(n) = binomial(n + 2, 2)/2**(n + 3)" in str(law)


def test_typography_is_no_parameter(load):
    assert load(coin("p²", "1 − p²")) == load(coin("p^2", "1 - p^2"))
    assert load(coin("0,5*p", "1 - ½*p")) == load(coin("p/2", "1 - p/2"))


@pytest.mark.parametrize(
    ("cells", "alphabet"),
    [
        (("10", "2"), (2, 10)),
        (("-1", "1"), (1, -1)),
        (("01", "1"), ("1", "01")),
        (("0.5", "1.0"), ("0.5", "1.0")),
        (("1", "1.000"), ("1", "1.000")),
        (('="01"', "'1.0"), ("01", "1.0")),
    ],
)
def test_labels_are_integers_only_if_all_are(load, cells, alphabet):
    assert load(HEADER + "".join(f"A,A,{x},1/2\n" for x in cells)).alphabet == alphabet


def test_encodings(load, tmp_path):
    text = HEADER + "A,A,0,1/2\nA,A,é,1/2\n"
    for encoding in ("utf-16", "cp1252"):
        assert load(text, encoding=encoding).alphabet == ("0", "é")
    with pytest.raises(cm.InvalidModel, match=r"line 3: this is not utf-8 text; .*encoding="):
        cm.load(tmp_path / "model.csv")
    with pytest.raises(cm.InvalidInput, match="no text encoding 'latin-99'"):
        cm.load(tmp_path / "model.csv", encoding="latin-99")


def test_formats_and_paths(load, tmp_path):
    assert load(HEADER + BODY, "model.txt") == load(HEADER + BODY, "x.json", format="csv") == EVEN
    with pytest.raises(cm.InvalidModel, match="workbook; save its sheet as CSV"):
        load("PK", "model.ods")
    with pytest.raises(cm.InvalidInput, match="format must be one of"):
        load(BODY, format="xml")
    with pytest.raises(cm.InvalidInput, match="expected the path"):
        cm.load(0)
    with pytest.raises(FileNotFoundError):
        cm.load(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ({"length": 5}, HEADER + BODY),
        ({"terms": 2}, HEADER + BODY),
        ({"length": 500}, HEADER + "".join(f"{k},0,{k},1\n" for k in range(30))),
        ({"hidden_states": 1}, coin("p", "q")),
        ({"bits": 10**5}, HEADER + "".join(f"A,A,{k},{k}e-20000\n" for k in range(9))),
        ({"bits": 10**5}, HEADER + "".join(f"A,A,{k},{k}/3^20000\n" for k in range(9))),
    ],
    ids=["bytes", "edges", "states times symbols", "parameters", "exponents", "powers"],
)
def test_limits(load, limit, text):
    with cm.limits(**limit), pytest.raises(cm.LimitExceeded, match=f"limit {next(iter(limit))}="):
        load(text, normalize=True)


def test_a_long_cell_leaves_the_csv_module_as_it_was(load):
    before = csv.field_size_limit()
    assert probabilities(load(coin("0.5" + "0" * before, "0.5"))) == ["1/2", "1/2"]
    assert csv.field_size_limit() == before
