"""Rows that were dropped from a table are gaps, whichever column shows it."""

import numpy as np
import pytest

import exactcm as cm

pd = pytest.importorskip("pandas")
DATA = np.random.default_rng(0).integers(0, 2, 200)
TIMES = {
    "days": pd.date_range("2020-01-01", periods=200),
    "months": pd.period_range("2020-01", periods=200, freq="M"),
    "hours": pd.date_range("2020-03-25", periods=200, freq="h", tz="UTC"),
    "month first": pd.date_range("2020-01-01", periods=200).strftime("%m/%d/%y"),
    "day first": pd.date_range("2020-01-01", periods=200, freq="h").strftime("%d.%m.%Y %H:%M"),
    "tens": np.arange(200) * 10,
    "tenths": np.arange(200) * 0.1,
}


def read(tmp_path, text, **options):
    (tmp_path / "a.csv").write_text(text)
    found = cm.read_symbols(tmp_path / "a.csv", **options)
    return [part.tolist() for part in found] if isinstance(found, list) else found.tolist()


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("order", ["ts", "st", "xts"])
def test_dropped_rows(times, order, tmp_path):
    table = pd.DataFrame({"t": TIMES[times], "s": DATA, "x": DATA[::-1]})[list(order)]
    assert read(tmp_path, table.to_csv(index=False), column="s") == DATA.tolist()
    text = table.drop(50).to_csv(index=False)
    with pytest.raises(cm.InvalidInput, match="line 52 has a jump"):
        read(tmp_path, text, column="s")
    assert read(tmp_path, text, column="s", gaps="split") == [list(DATA[:50]), list(DATA[51:])]


def test_an_index_that_lost_most_rows(tmp_path):
    kept = pd.Series(DATA, name="s")[np.random.default_rng(1).random(200) < 0.4]
    parts = read(tmp_path, kept.to_csv(), gaps="split")
    assert len(parts) == 1 + (np.diff(kept.index) > 1).sum()


def test_shuffled_rows(tmp_path):
    with pytest.raises(cm.InvalidInput, match="line 3 has a jump"):
        read(tmp_path, pd.Series(DATA, name="s").sample(frac=1, random_state=0).to_csv())


def test_the_times_of_events_have_no_gaps(tmp_path):
    times = np.random.default_rng(1).exponential(size=200).cumsum()
    assert read(tmp_path, pd.Series(DATA, times, name="s").to_csv()) == DATA.tolist()


def test_the_newest_row_first(tmp_path):
    text = pd.Series(DATA, TIMES["days"], name="s")[::-1].to_csv()
    with pytest.raises(cm.InvalidInput, match="backwards"):
        read(tmp_path, text)
    assert read(tmp_path, text, gaps="skip") == DATA[::-1].tolist()


def test_a_vector_that_r_printed(tmp_path):
    lines = (
        f"[{k + 1}]".rjust(5) + " " + " ".join(map(str, DATA[k : k + 36]))
        for k in range(0, 200, 36)
    )
    assert read(tmp_path, "\n".join(lines)) == DATA.tolist()


@pytest.mark.parametrize("marker", ["...", "1.#QNAN", "-1.#IND", "<undefined>", "n.a."])
def test_markers_of_other_programs(marker, tmp_path):
    text = "sun\nrain\n" * 20 + f"{marker}\nrain\n"
    assert read(tmp_path, text, gaps="split") == [["sun", "rain"] * 20, ["rain"]]


@pytest.mark.parametrize("index", [False, True])
def test_a_column_of_trials(index, tmp_path):
    text = pd.DataFrame({"Trial ID": np.repeat(["a", "b"], 100), "s": DATA}).to_csv(index=index)
    with pytest.raises(cm.InvalidInput, match="line 102 has the start of another trial"):
        read(tmp_path, text, column="s")
    assert read(tmp_path, text, column="s", gaps="split") == DATA.reshape(2, 100).tolist()
    text = pd.DataFrame({"trial": range(200), "s": DATA}).to_csv(index=index)
    assert read(tmp_path, text, column="s") == DATA.tolist()
