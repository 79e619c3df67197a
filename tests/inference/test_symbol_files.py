import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference_oracle import quick, same_graph

import exactcm as cm
from exactcm.cli import main
from exactcm.files import symbols

EVEN = cm.catalog.even("1/2")
DATA = EVEN.sample(1_000, 0).tolist()
TEXT = "".join(map(str, DATA))
NAMES = [["light rain", "sun"][x] for x in DATA]
ROWS = [TEXT[i : i + 60] for i in range(0, len(TEXT), 60)]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    path = tmp_path_factory.mktemp("symbols") / "data.txt"

    def written(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return written


FORMS = {
    "characters": TEXT,
    "bom and crlf": f"\ufeff{TEXT}\r\n\r\n",
    "wrapped": "\n".join(ROWS),
    "fasta": ">sample one, 2 runs\n" + "\n".join(ROWS),
    "commas": ",".join(TEXT) + ",\n",
    "a printed list": str(DATA),
    "indented JSON": json.dumps(DATA, indent=2),
    "semicolons": ";".join(TEXT),
    "spaces": "  ".join(TEXT) + " \n",
    "tabs": "\t".join(TEXT),
    "wrapped commas": ",\n".join(",".join(row) for row in ROWS),
    "quoted": ",".join(f'"{x}"' for x in TEXT),
    "lines": "\r".join(TEXT),
    "header": "symbol\r\n" + ",\r\n".join(TEXT),
    "titles": "Run 3, day 2\n2024\n\nsymbol\n" + "\n".join(TEXT),
    "comments": "# seed 0\n# even\n" + " ".join(TEXT),
    "savetxt": "".join(f"{x:.18e}\n" for x in DATA),
    "pandas": ",0\n" + "".join(f"{i},{x}\n" for i, x in enumerate(DATA)),
    "R": '"","x"\n' + "".join(f'"{i}",{x}\n' for i, x in enumerate(DATA, 1)),
}


@pytest.mark.parametrize("block", [257, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_sequence(write, monkeypatch, form, block):
    monkeypatch.setattr(symbols, "_BLOCK", block)
    path = write(FORMS[form])
    assert cm.read_symbols(path).tolist() == DATA
    assert cm.reconstruct(cm.read_counts(path), 4).model == cm.reconstruct(DATA, 4).model


def test_names_and_columns(write):
    assert cm.read_symbols(write(",".join(NAMES))).tolist() == NAMES
    assert cm.read_symbols(write("\n".join(f'"{x}"' for x in NAMES))).tolist() == NAMES
    assert cm.read_symbols(write("\n".join(NAMES)), separator="line").tolist() == NAMES
    assert cm.read_symbols(write(json.dumps(NAMES))).tolist() == NAMES
    assert cm.read_symbols(write(",".join("[[]]" * 9))).tolist() == list("[[]]" * 9)
    assert cm.read_symbols(write("αβ" * 20)).tolist() == list("αβ" * 20)
    assert cm.read_symbols(write("10\n2\n" * 20)).tolist() == [10, 2] * 20
    table = write("t;sky;x\n" + "".join(f"{i}.5;{x};1\n" for i, x in enumerate(NAMES)))
    assert cm.read_symbols(table, column="sky").tolist() == NAMES
    assert cm.read_symbols(table, column=2).tolist() == NAMES


@pytest.mark.parametrize("block", [64, 1 << 20])
def test_lines_as_sequences(write, monkeypatch, block):
    monkeypatch.setattr(symbols, "_BLOCK", block)
    pieces = [DATA[:300], DATA[300:330], DATA[330:400], DATA[400:]]
    path = write("\n".join(" ".join(map(str, piece)) for piece in pieces))
    assert [s.tolist() for s in cm.read_symbols(path, lines="sequences")] == pieces
    counts = cm.read_counts(path, lines="sequences")
    assert cm.reconstruct(counts).model == cm.reconstruct(pieces).model


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no symbols"),
        (" \n,,\n", "no symbols"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (TEXT.encode("utf-16-le"), "UTF-8"),
        ("\n".join(map(str, np.linspace(0, 1, 50))), "continuous"),
        ("0.31 0.72 0.55 0.18", "continuous"),
        ("0,1,,1", "line 1 has a missing value"),
        ("0\n1\n" * 20 + "NA\n1", "line 41 has a missing value"),
        ("0\n1\n" * 20 + "#DIV/0!\n1", "line 41 has a missing value, '#DIV/0!'; set gaps"),
        ("0\n1\n" * 20 + "Total\n1", "line 41 has 'Total' among numbers"),
        ("0\n1\n" * 20 + "20", "line 41: '20' .* may be a footer; set footer"),
        (str([DATA[:500], DATA[500:]]), "line 1: .* printed object"),
        (str(tuple(NAMES)), "line 1: .* printed object"),
        (f"{TEXT[:500]}\n{TEXT[500:]}\n", "line 2: .*'joined' or 'sequences'"),
        ("0,1\n1,1\n" * 20, "column"),
        (f"{TEXT[:100]}\n{TEXT[100:]}\n", "'joined' or 'sequences'"),
        ("0110 1001 0110", "one symbol or several"),
        ("rain\nsun\n" * 20 + "Sun", "may be one symbol"),
        ("sky\nsnow\n" + "rain\nsun\n" * 20, "line 2: 'snow' .* may be a header; set header"),
    ],
)
def test_unclear_files_are_refused(write, content, message):
    with pytest.raises(cm.InvalidInput, match=message):
        cm.read_symbols(write(content))


@quick(150)
@given(
    st.lists(st.sampled_from([*'01a,;\t \n\n"#.[', "10", "1.0", "NA", "0,1\n" * 9]), max_size=30),
    st.sampled_from([None, *symbols.SEPARATORS]),
    st.sampled_from([None, None, 0, 2]),
    st.sampled_from([None, *symbols.LINES]),
    st.sampled_from([None, None, 2, "a"]),
)
def test_any_text_is_read_or_refused_by_name(write, pieces, separator, header, lines, column):
    path = write("".join(pieces))
    try:
        found = cm.read_symbols(path, separator, header, lines, column)
    except cm.InvalidInput as error:
        assert str(path) in str(error)
    else:
        total = sum(map(len, found)) if isinstance(found, list) else len(found)
        assert 0 < total == cm.read_counts(path, separator, header, lines, column).total


def test_the_command_saves_a_model(write, tmp_path, capsys):
    assert main(["reconstruct", str(write(TEXT)), "-o", str(tmp_path / "model.csv")]) == 0
    assert "two causal states" in capsys.readouterr().out
    saved = cm.load(tmp_path / "model.csv")
    assert saved == cm.reconstruct(DATA).model
    assert same_graph(cm.reconstruct(DATA).model, EVEN)


def test_the_command_fails_in_one_line(write, tmp_path, capsys):
    path = str(write("0110"))
    for arguments, cause in [
        ([path], "too short"),
        ([path, "-o", path], "destroy"),
        ([str(tmp_path / "absent")], "absent"),
    ]:
        assert main(["reconstruct", *arguments]) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line
