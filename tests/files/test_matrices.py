"""Transition matrices in text and binary files."""

import io
import struct
import sys
import zipfile
import zlib

import numpy as np
import pytest

import exactcm as cm
from exactcm.cli import main

P = np.array([[0.7, 0.3], [0.4, 0.6]])
NAMES = ["sun", "rain"]
NAMED, PLAIN = cm.HMM(P, states=NAMES), cm.HMM(P)
MARKET = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def load(tmp_path):
    def written(content, name="chain.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return cm.load(tmp_path / name, **options)

    return written


WITH_NAMES = {
    "pandas": ",sun,rain\nsun,0.7,0.3\nrain,0.4,0.6\n",
    "columns in another order": "state,rain,sun\nsun,0.3,0.7\nrain,0.6,0.4\n",
    "names last, and notes": "rain,note,sun,\n0.3,dry,0.7,sun\n0.6,,0.4,rain\n",
    "titles alone": "sun,rain\n0.7,0.3\n0.4,0.6\n",
    "titles and notes": "sun,rain,Notes\n0.7,0.3\n0.4,0.6,wet\n",
    "titles and a count": ",sun,rain\n0,0.7,0.3\n1,0.4,0.6\n",
    "row names alone": "sun\t0.7\t0.3\nrain\t0.4\t0.6\n",
    "write.table": '"sun" "rain"\n"sun" 0.7 0.3\n"rain" 0.4 0.6\n',
    "write.csv2": '"";"sun";"rain"\n"sun";0,7;0,3\n"rain";0,4;0,6\n',
    "printed": "      sun  rain\nsun   0.7   0.3\nrain  0.4   0.6\n",
    "crosstab": "to    sun  rain\nfrom\nsun   0.7   0.3\nrain  0.4   0.6\n",
    "sheet": "\ufeff;Weather, 2020;;;\r\n;;;;\r\n;From \\ To;SUN;RAIN;Total\r\n;sun;70%;30%;100%\r\n"
    ";rain;2/5;3/5;1\r\n;Total;1,1;0,9;2\r\n;Measured at noon;;;\r\n",
    "markdown": "| | sun | rain |\n|---|---|---|\n| sun | 0.7 | 0.3 |\n| rain | 0.4 | 0.6 |\n",
    "pairs": "from,to,prob\nsun,sun,0.7\nsun,rain,0.3\nrain,sun,0.4\nrain,rain,0.6\n",
    "pairs from R": '"from" "to" "p"\n"1" "sun" "sun" 0.7\n"2" "sun" "rain" 0.3\n'
    '"3" "rain" "sun" 0.4\n"4" "rain" "rain" 0.6\n',
}
WITHOUT_NAMES = {
    "commas": "0.7,0.3\n0.4,0.6",
    "comments and tabs": "# rows sum to 1\n 0.7\t 0.3\n\n 0.4 \t0.6\n",
    "title": "My weather chain\n0.7 0.3\n0.4 0.6\n",
    "pandas": ",0,1\n0,0.7,0.3\n1,0.4,0.6\n",
    "pandas without index": "0,1\n0.7,0.3\n0.4,0.6\n",
    "pandas without header": "0,0.7,0.3\n1,0.4,0.6\n",
    "write.table": '"V1" "V2"\n"1" 0.7 0.3\n"2" 0.4 0.6\n',
    "printed by R": "     [,1] [,2]\n[1,]  0.7  0.3\n[2,]  0.4  0.6\n",
    "printed by pandas": "     0    1\n0  0.7  0.3\n1  0.4  0.6\n",
    "printed by numpy": str(P),
    "a list": "[[0.7, 0.3],\n [0.4, 0.6]]",
    "MATLAB's -ascii": "   7.0000000e-01   3.0000000e-01\n   4.0000000e-01   6.0000000e-01\n",
    "Matrix Market": MARKET + "%\n2 2 4\n1 1 0.7\n2 1 0.4\n1 2 0.3\n2 2 0.6\n",
}


@pytest.mark.parametrize("text", WITH_NAMES.values(), ids=WITH_NAMES)
def test_with_names(load, text):
    assert (load(text), load(text).states) == (NAMED, ("sun", "rain"))


@pytest.mark.parametrize("text", WITHOUT_NAMES.values(), ids=WITHOUT_NAMES)
def test_without_names(load, text):
    assert load(text) == PLAIN


@pytest.mark.parametrize(
    "opening", ["2 4", "# Transitions\n2 4", "dtmc", "STATES 2\nTRANSITIONS 4"]
)
def test_model_checkers(load, opening):
    first = "STATES" in opening
    rows = (f"{i + first} {j + first} {P[i, j]}" for i, j in np.ndindex(2, 2))
    assert load("\n".join([opening, *rows]), "chain.tra") == PLAIN


def test_formulas_blanks_counts_and_numbers_as_names(load):
    assert load(",A,B\nA,1 - p,p\nB,1,\n") == cm.HMM([["1 - p", "p"], [1, 0]], states="AB")
    assert load("1-p p\nq 1-q\n") == cm.HMM([["1 - p", "p"], ["q", "1 - q"]])
    assert load("0,1\n1,0\n") == cm.HMM([[0, 1], [1, 0]])
    assert load(",1,0\n1,0.6,0.4\n0,0.3,0.7\n") == PLAIN
    assert load("00,01\n0,1\n1,9\n", normalize=True).states == ("00", "01")
    assert load(",-1,1\n-1,0.7,0.3\n1,0.4,0.6\n").states == (-1, 1)
    assert load(",sun,rain,All\nsun,7,3,10\nrain,2,3,5\nAll,9,6,15\n", normalize=True) == NAMED
    assert load("0.7 0.4\n0.3 0.6", convention="column") == PLAIN


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("0.7 0.4\n0.3 0.6", {}, "line 1: .*convention='column'"),
        ("0.7 0.3\n0.4 0.5", {}, "line 2: .*normalize=True"),
        ("0.7,0.3\n0.4,0.5,0.1\n0.5,0.5\n0.5,0.5", {}, "line 2: .*no square matrix"),
        ("3,4\n5,6\n7,8\n", {"normalize": True}, "line 1: .*no square matrix"),
        ("0.5,1.5\n0,1\n1,9\n", {"normalize": True}, "line 1: .*no square matrix"),
        (",a,b,n\n1,1,1,7\n2,2,1,4\n3,1,2,3\n4,2,2,6", {"normalize": True}, "line 1: .*no square"),
        (",a,b\na,1,0\nc,0,1", {}, "line 1: the columns have the label 'b'"),
        (",a,b\na,1,\nb,1,2", {"normalize": True}, "line 2: .*fill in every cell"),
        (",a,b\na,0.5,#N/A\nb,0,1", {}, "line 2: '#N/A' is a spreadsheet's error"),
        ("from,to,letter,p\nA,A,x,1", {}, "line 1: .*no column 'symbol'; rename 'letter'"),
        (MARKET + "2 2 4\n1 1 1\n", {}, "line 1: the sizes"),
        (MARKET + "99999999999 99999999999 1\n1 1 1\n", {}, "line 1: the sizes"),
        (MARKET + "1 1 1\n0 0 1\n", {}, "line 3: expected two states from 1 to 1"),
        ("1 1 1\n0 0 0 1\n", {"format": "tra"}, "line 1: .*without choices"),
    ],
)
def test_a_fault_is_named_with_its_line(load, text, options, message):
    with pytest.raises(cm.InvalidModel, match=message):
        load(text, **options)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_file_gives_the_model_of_its_array(dtype, tmp_path, extra):
    pd, scipy_io, sparse = extra("pandas"), extra("scipy.io"), extra("scipy.sparse")
    extra("openpyxl")
    matrix = np.random.default_rng(0).random((4, 4)).astype(dtype) * (1 - np.eye(4, dtype=dtype))
    matrix /= matrix.sum(axis=1, keepdims=True)
    writers = {
        "a.txt": lambda path: np.savetxt(path, matrix),
        "a.csv": pd.DataFrame(matrix).to_csv,
        "a.xlsx": pd.DataFrame(matrix).to_excel,
        "a.npy": lambda path: np.save(path, matrix),
        "a.npz": lambda path: np.savez_compressed(path, P=matrix, start=matrix[0]),
        "b.npz": lambda path: sparse.save_npz(path, sparse.csr_array(matrix)),
        "a.mat": lambda path: scipy_io.savemat(path, {"P": matrix, "n": 4}, do_compression=True),
        "b.mat": lambda path: scipy_io.savemat(path, {"P": sparse.csc_array(matrix)}),
        "c.mat": lambda path: scipy_io.savemat(path, {"chain": {"P": matrix}}),
        "a.mtx": lambda path: scipy_io.mmwrite(path, matrix),
        "b.mtx": lambda path: scipy_io.mmwrite(path, sparse.coo_array(matrix)),
    }
    for name, write in writers.items():
        write(tmp_path / name)
        found = cm.to_numpy(cm.load(tmp_path / name)).sum(axis=0)
        assert np.allclose(found, matrix, rtol=8 * np.finfo(dtype).eps, atol=0), name
    ring = np.array([[0.5, 0.2, 0.3], [0.2, 0.8, 0], [0.3, 0, 0.7]])
    for stored in (ring, sparse.coo_array(ring)):
        scipy_io.mmwrite(tmp_path / "ring.mtx", stored)
        assert "symmetric" in (tmp_path / "ring.mtx").read_text()
        assert cm.load(tmp_path / "ring.mtx") == cm.HMM(ring)


def test_names_and_stacks_of_arrays(tmp_path, extra):
    savemat, path = extra("scipy.io").savemat, tmp_path / "a.mat"
    for states in (NAMES, np.array(NAMES, dtype=object)):
        savemat(path, {"P": P, "states": states})
        assert cm.load(path) == NAMED
    for model in (cm.catalog.even("1/3"), cm.catalog.rip("1/3", "1/4")):
        T = cm.to_numpy(model)
        savemat(path, {"T": np.moveaxis(T, 0, 2)})
        np.save(tmp_path / "a.npy", T)
        assert cm.load(path) == cm.load(tmp_path / "a.npy") == cm.HMM(T)
    np.savez(tmp_path / "a.npz", P=P, Q=P.T, states=NAMES)
    with pytest.raises(cm.InvalidModel, match="several square arrays; set name to one of 'P', 'Q'"):
        cm.load(tmp_path / "a.npz")
    assert cm.load(tmp_path / "a.npz", name="Q", convention="column") == NAMED
    assert main(["derive", str(tmp_path / "a.npz"), "--name", "Q", "--convention", "column"]) == 0


def test_sheets(tmp_path, extra):
    book, path = extra("openpyxl").Workbook(), tmp_path / "a.xlsx"
    book.active["A1"] = "Notes on the weather, by month, and year"
    for title in ("May", "June"):
        sheet = book.create_sheet(title)
        for row in (["Weather"], [], [None, *NAMES], ["sun", 0.7, 0.3], ["rain", "2/5", 0.6]):
            sheet.append(row)
        book.save(path)
        assert cm.load(path, name="June" if title == "June" else None) == NAMED
    with pytest.raises(cm.InvalidModel, match="several sheets; set name to one of 'May', 'June'"):
        cm.load(path)


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_nothing_is_unpickled(load):
    for content, name in [(saved(P.astype(object)), "a.npy"), (b"\x80\x04K\x01.", "a.npz")]:
        with pytest.raises(cm.InvalidModel, match="cannot be read as numpy"):
            load(content, name)


def test_a_damaged_matlab_file_is_read_or_refused(load, extra):
    extra("scipy.io").savemat(file := io.BytesIO(), {"P": P, "states": NAMES})
    data, refused = file.getvalue(), 0
    for place in range(124, len(data)):
        try:
            load(data[:place] + b"\x0e" + data[place + 1 :], "a.mat")
        except cm.Error:
            refused += 1
    assert 0 < refused < len(data) - 124


def test_small_files_that_stand_for_huge_ones(load, extra):
    extra("scipy"), extra("openpyxl")
    vast = saved(P).replace(b"(2, 2), }            ", b"(9999999, 9999999), }")
    for content, name in [(vast, "a.npy"), (zipped("P.npy", vast), "a.npz")]:
        with pytest.raises(cm.InvalidModel, match="cannot be read"):
            load(content, name)
    packed = zlib.compress(bytes(10**6))
    matlab = b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed
    bomb = zipped("P.npy", bytes(10**6))
    for content, name in [(bomb, "a.npz"), (bomb, "a.xlsx"), (matlab, "a.mat")]:
        with cm.limits(length=10**4), pytest.raises(cm.LimitExceeded, match="limit length="):
            load(content, name)


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [("a.xlsx", "openpyxl", "openpyxl"), ("a.mat", "scipy.io.matlab", "scipy")],
)
def test_a_missing_extra_is_named(load, monkeypatch, name, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(cm.Error, match=f"pip install {package}"):
        load(b"", name)
