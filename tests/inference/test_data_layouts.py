"""A gap, an error cell, an index or a header is never a symbol, and never joins its neighbours."""

import io

import numpy as np
import pytest

import exactcm as cm
from exactcm.cli import main
from exactcm.files import symbols

DATA = cm.catalog.golden_mean("1/2").sample(300, 0).tolist()
WORDS = [["rain", "sun"][x] for x in DATA]
TRIALS = [DATA[:100], DATA[100:200], DATA[200:]]


@pytest.fixture(params=[900, 1 << 20])
def read(tmp_path, monkeypatch, request):
    monkeypatch.setattr(symbols, "_BLOCK", request.param)

    def found(text, **options):
        (path := tmp_path / "data.csv").write_text(text, encoding=options.get("encoding", "utf-8"))
        result = cm.read_symbols(path, **options)
        sequences = [x.tolist() for x in (result if isinstance(result, list) else [result])]
        assert cm.read_counts(path, **options).total == sum(map(len, sequences))
        return sequences

    return found


@pytest.fixture
def pd(extra):
    return extra("pandas")


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    "values", [DATA, WORDS, list(map(float, DATA))], ids=["int", "str", "float"]
)
def test_a_series_of_pandas(read, pd, values):
    for index in (None, pd.date_range("2020", periods=300), [f"day {k}" for k in range(300)]):
        series = pd.Series(values, index, name="sky")
        for options in ({}, {"index": False}, {"header": False}, {"sep": ";"}, {"quoting": 1}):
            assert read(series.to_csv(**options)) == [values], options
        assert read(series.rename(None).to_csv()) == [values]
        assert read(series.to_frame().assign(t=1).to_csv(), column="sky") == [values]
    if values is not DATA:
        assert read(pd.Series(values).to_csv(index=False)) == [values]


def test_the_layouts_of_r(read):
    rows = list(enumerate(WORDS, 1))
    assert read(lines('"x"', *(f'"{k}" "{x}"' for k, x in rows))) == [WORDS]
    assert read(lines('"","x"', *(f'"{k}","{x}"' for k, x in rows))) == [WORDS]
    assert read(lines('"sky" "t"', *(f'"{k}" "{x}" 7' for k, x in rows)), column="sky") == [WORDS]
    titles = " ".join(f'"V{k}"' for k in range(1, 101))
    body = (f'"{k}" ' + " ".join(map(str, trial)) for k, trial in enumerate(TRIALS, 1))
    assert read(lines(titles, *body)) == TRIALS


def test_trials(read, pd):
    frame = pd.DataFrame(TRIALS)
    for options in ({}, {"index": False}, {"header": False}, {"index_label": "trial"}):
        assert read(frame.to_csv(**options)) == TRIALS, options
    assert read(pd.DataFrame([DATA[:90], DATA[:60] + [None] * 30]).to_csv()) == [
        DATA[:90],
        DATA[:60],
    ]
    with pytest.raises(cm.InvalidInput, match=r"line 2: .*set lines .* or column"):
        read(frame.T.to_csv())
    assert read(frame.T.to_csv(), column="2") == [TRIALS[2]]
    assert read(frame.T.to_csv(), lines="sequences") == np.transpose(TRIALS).tolist()


@pytest.mark.parametrize("values", [DATA, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize(
    "gap", ["", '""', "NA", "NaN", "<NA>", "None", "#DIV/0!", "#N/A", "?", "-"]
)
def test_gaps(read, values, gap):
    cells = [*values[:250], gap, *values[250:]]
    forms = [lines("sky", *cells), lines("day,sky", *(f"{k},{x}" for k, x in enumerate(cells)))]
    for text in forms:
        with pytest.raises(cm.InvalidInput, match=r"line 252 has a missing value.*gaps to 'split'"):
            read(text)
    for text in [*forms, ",".join(map(str, cells))]:
        assert read(text, gaps="split") == [values[:250], values[250:]]
        assert read(text, gaps="skip") == [values]


def test_rows_that_were_dropped_and_files_that_were_joined(read, pd):
    series = pd.Series(WORDS, name="sky")
    with pytest.raises(cm.InvalidInput, match="line 42 has a jump"):
        read(series.drop(40).to_csv())
    assert read(series.drop(40).to_csv(), gaps="split") == [WORDS[:40], WORDS[41:]]
    assert read(series.to_csv() * 2, gaps="split") == [WORDS, WORDS]


def test_what_is_no_gap(read):
    assert read("\n\n".join(WORDS) + "\n\n\n") == [WORDS]
    assert read("# . #\n. # .\n", lines="sequences") == [list("#.#"), list(".#.")]
    assert read(lines(*"+-" * 30)) == [list("+-" * 30)]
    assert read(lines(*["NA", "EU"] * 30), gaps="keep") == [["NA", "EU"] * 30]
    assert read(lines("sky", *["light rain", "sun"] * 30)) == [["light rain", "sun"] * 30]


def test_headers(read):
    assert read(lines("Weather in May", "", "sky", *WORDS)) == [WORDS]
    assert read(lines("snow", *WORDS), header=0) == [["snow", *WORDS]]
    assert read(lines("day,sky", "0,snow", *(f"{k},{x}" for k, x in enumerate(WORDS, 1)))) == [
        ["snow", *WORDS]
    ]
    assert read(lines("day,rain", *(f"{k},{x}" for k, x in enumerate(WORDS)))) == [WORDS]
    assert read(lines("sky,day", *(f"{x},{k}" for k, x in enumerate(WORDS)))) == [WORDS]
    for text in ("day,sky\n", lines("c", *"ab" * 30), lines(0, *[1, 2] * 30)):
        with pytest.raises(cm.InvalidInput, match=r"line 1: .*may be a header; set header"):
            read(text)


@pytest.mark.parametrize("values", [DATA, WORDS], ids=["numbers", "words"])
def test_footers(read, values):
    column = lines("sky", *values)
    table = lines("day,sky", *(f"{k},{x}" for k, x in enumerate(values)))
    for footer in ("Total", "\nSum: 200", "Total\n200"):
        assert read(column + footer) == [values]
    assert read(table + "Total,200\nMean,0.67\n") == [values]
    assert read(lines("t,sky", *(f"7,{x}" for x in values), "Total,200"), column="sky") == [values]
    for text in (column + "Source: our lab", column + "200", table + ",200"):
        with pytest.raises(cm.InvalidInput, match=r"line 302: .*may be a footer; set footer"):
            read(text)
        assert read(text, footer=1) == [values]


def test_what_is_no_footer(read):
    for values in (["Total", "Partial"] * 30 + ["Total"], [*WORDS, "snow"], [*DATA, 2]):
        assert read(lines(*values)) == [values]
    assert read(lines(*WORDS, "Total"), footer=0) == [[*WORDS, "Total"]]


@pytest.mark.parametrize("shape", [(3, 100), (30, 10)])
@pytest.mark.parametrize("style", [{}, {"fmt": "%d"}, {"fmt": "%d", "delimiter": ","}])
def test_an_array_of_trials_is_not_joined(read, shape, style):
    np.savetxt(file := io.StringIO(), np.reshape(DATA, shape), **style)
    with pytest.raises(cm.InvalidInput, match=r"line \d+: .*'joined' or 'sequences'"):
        read(file.getvalue())
    assert read(file.getvalue(), lines="sequences") == np.reshape(DATA, shape).tolist()
    assert read(file.getvalue(), lines="joined") == [DATA]


def test_columns_that_hold_no_symbols(read, pd):
    frame = pd.DataFrame({"subject": "a", "sky": WORDS, "Notes": "checked"}).reset_index()
    assert read(frame.to_csv()) == read(frame.to_csv(index=False)) == [WORDS]
    trials = pd.DataFrame(TRIALS)
    assert read(trials.assign(Total=trials.sum(axis=1)).to_csv()) == TRIALS


def test_default_titles(read, pd):
    letters = ["ab"[x] for x in DATA]
    assert read(pd.Series(letters).to_csv(index=False)) == [letters]
    assert read(pd.DataFrame(zip(letters, WORDS, strict=True)).to_csv(index=False), column=2) == [
        WORDS
    ]
    assert read(pd.Series(DATA).to_csv(index=False), header=1) == [DATA]
    with pytest.raises(cm.InvalidInput, match=r"line 1: .*may be a header"):
        read(pd.DataFrame([[1, 2, 0], [2, 2, 1]] * 20).to_csv(index=False), column=2)


def test_fasta(read):
    bases = "".join("AC"[x] for x in DATA * 4)
    wrapped = lines(*(bases[k : k + 70] for k in range(0, 1200, 70)))
    text = f">one, a test\n{wrapped}\n>two\n{wrapped.lower()}"
    assert read(text) == read(text, lines="joined") == [list(bases)] * 2
    with pytest.raises(cm.InvalidInput, match="line 3 has a missing value, 'N'"):
        read(">x\nACGT\nACNNGT\n")
    assert read(">x\nACGT\nACNNGT\n", gaps="split") == [list("ACGTAC"), list("GT")]
    assert read(">protein\nMKNWLE*\n") == [list("MKNWLE")]


def test_workbooks_and_the_options_of_the_command(tmp_path, pd, extra, capsys):
    extra("openpyxl")
    series = pd.Series(["é" if x else "è" for x in DATA * 4], name="sky").mask(
        lambda x: x.index == 9
    )
    series.to_excel(tmp_path / "a.xlsx")
    series.to_csv(tmp_path / "a.csv", encoding="utf-16")
    for arguments in (["a.xlsx"], ["a.csv", "--encoding", "utf-16"]):
        assert (
            main(["reconstruct", str(tmp_path / arguments[0]), *arguments[1:], "--gaps", "split"])
            == 0
        )
        assert "two causal states from 1,199 symbols" in capsys.readouterr().out
    assert main(["reconstruct", str(tmp_path / "a.csv")]) == 2
    assert "set encoding" in capsys.readouterr().err


def test_data_in_memory(pd):
    expected = cm.reconstruct(TRIALS)
    columns = [np.array(trial)[:, None] for trial in TRIALS]
    frames = [pd.DataFrame({"x": trial}) for trial in TRIALS]
    for data in (list(map(pd.Series, TRIALS)), columns, frames, pd.DataFrame(TRIALS)):
        assert cm.reconstruct(data).model == expected.model
    for data in (["a", "NA", "b"], "0,1,,1", pd.Series(["a", None]), pd.array([1, None])):
        with pytest.raises(cm.InvalidInput, match="missing value"):
            cm.Counts(data)
    with pytest.raises(cm.InvalidInput, match="columns 'day', 'sky'; pass the one"):
        cm.Counts(pd.DataFrame({"day": range(300), "sky": WORDS}))


def test_an_iterator_may_fill_one_array_again():
    def trials():
        buffer = np.empty(10, dtype=int)
        for symbol in range(3):
            buffer[:] = symbol
            yield buffer

    assert cm.Counts(trials()).alphabet == (0, 1, 2)
