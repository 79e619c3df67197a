"""Arrays of any library, with their labels matched."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy

import exactcm as cm

P = np.array([[0.7, 0.3], [0.4, 0.6]])
B = np.array([[0.9, 0.1, 0], [0.2, 0.3, 0.5]])
NAMES = ["sun", "rain"]
WEATHER = cm.HMM(P, states=NAMES)
R = sympy.Rational


class Device:
    """Like an array of JAX."""

    def __init__(self, array):
        self.array, self.shape = np.asarray(array), np.shape(array)

    def __array__(self, dtype=None, copy=None):
        return self.array

    def __getitem__(self, index):
        return type(self)(self.array[index])


class Tracked(Device):
    """Like a tensor of torch that requires gradients."""

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("detach first")

    def detach(self):
        return SimpleNamespace(cpu=lambda: Device(self.array))


@pytest.fixture
def pd(extra):
    return extra("pandas")


@pytest.mark.parametrize("kind", [Device, Tracked])
def test_the_array_protocol(kind):
    single = P.astype(np.float32)
    assert cm.HMM(kind(single), states=NAMES) == WEATHER
    assert cm.HMM([kind(row) for row in single]) == cm.HMM(P)
    assert cm.HMM.from_partition(kind(single), kind([1, 0])).probability("1") == R(4, 7)
    even = cm.to_numpy(cm.catalog.even("1/3"))
    assert cm.HMM(kind(even)) == cm.HMM(list(map(kind, even))) == cm.HMM(even)
    assert cm.catalog.biased_coin(kind(np.float32(0.1))).probability("1") == R(1, 10)
    assert cm.Counts([kind([0, 1, 1]), kind([[1], [0]])]).total == 5


def test_labels_are_matched(pd):
    frame = pd.DataFrame(P, NAMES, NAMES)
    turned = frame.loc[NAMES[::-1], NAMES]
    for form in (frame, turned, frame.reset_index(), [turned.loc["sun"], frame.loc["rain"][::-1]]):
        assert cm.HMM(form) == cm.HMM(form, states=NAMES[::-1]) == WEATHER
    assert (
        cm.HMM(pd.DataFrame(P), states=NAMES) == cm.HMM(pd.DataFrame(P, columns=NAMES)) == WEATHER
    )
    assert cm.HMM(frame.T, convention="column") == WEATHER
    assert cm.HMM(pd.DataFrame(P), states=[1, 0]) == cm.HMM(P)
    emits = pd.Series({"rain": "wet", "sun": "dry"})
    assert cm.HMM.from_partition(P, emits, states=NAMES).probability(["dry"]) == R(4, 7)
    assert cm.HMM.from_rates(turned - np.eye(2)[::-1], None, 1) == WEATHER
    assert cm.HMM({"sun": turned * [1, 0], "rain": frame * [0, 1]}) == WEATHER
    outputs = pd.DataFrame(B, NAMES, list("xyz")).iloc[::-1, ::-1]
    expected = cm.HMM.from_emissions(P, B, NAMES, "xyz")
    assert cm.HMM.from_emissions(frame, outputs) == expected
    assert cm.HMM.from_emissions(P, outputs, NAMES, "xyz") == expected
    counts = pd.crosstab(pd.Series(list("abcb")), pd.Series(list("bcbb")))
    assert cm.HMM(counts, normalize=True).stationary() == {"a": 0, "b": R(2, 3), "c": R(1, 3)}


def test_labels_are_never_ignored(pd):
    frame = pd.DataFrame(P, NAMES, NAMES)
    for call in (
        lambda: cm.HMM(frame, states="AB"),
        lambda: cm.HMM(pd.DataFrame(P, NAMES, ["sun", "snow"])),
        lambda: cm.HMM(pd.DataFrame(P, NAMES, ["sun", "sun"])),
        lambda: cm.HMM.from_partition(P, pd.Series({"rain": "wet", "sun": "dry"})),
        lambda: cm.HMM.from_emissions(frame, pd.DataFrame(B, ["a", "b"])),
        # Nothing says which row of P is which.
        lambda: cm.HMM.from_emissions(P, pd.DataFrame(B, NAMES)),
    ):
        with pytest.raises(cm.InvalidModel, match="label"):
            call()


def test_tables_of_edges(pd):
    model = cm.catalog.even("1/4")
    rows = [(a, b, x, float(p)) for a, b, x, p in model.edges()]
    frame = pd.DataFrame(rows, columns=["From", "To", "symbol", "prob"])
    for form in (frame.iloc[:, ::-1], pd.DataFrame(rows), frame.to_records()):
        assert cm.HMM.from_edges(form) == model
    assert cm.HMM(frame) == model and cm.HMM(frame).alphabet == (0, 1)
    pairs = pd.DataFrame(P, NAMES, NAMES).stack().rename_axis(["from", "to"]).reset_index(name="p")
    assert cm.HMM.from_edges(pairs) == WEATHER
    with pytest.raises(cm.InvalidModel, match="edge 1 has a missing value"):
        cm.HMM.from_edges(frame.assign(symbol=[None, 1, 1]))


def test_xarray(extra):
    array = extra("xarray").DataArray
    assert cm.HMM(array(P[:, ::-1], [("from", NAMES), ("to", NAMES[::-1])])) == WEATHER
    T = cm.to_numpy(WEATHER)
    assert cm.HMM(array(T, [("x", list(WEATHER.alphabet)), ("i", NAMES), ("j", NAMES)])) == WEATHER
    assert cm.HMM(array(P)) == cm.HMM(P)


def test_sparse_matrices(extra):
    sparse = extra("scipy.sparse")
    for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr"):
        for kind in (getattr(sparse, f"{name}_array"), getattr(sparse, f"{name}_matrix")):
            assert cm.HMM(kind(P)) == cm.HMM([kind(P * [1, 0]), kind(P * [0, 1])]) == cm.HMM(P)
    assert cm.HMM.from_emissions(kind(P), kind(B)) == cm.HMM.from_emissions(P, B)
    assert cm.HMM.from_rates(kind(P - np.eye(2)), None, 1) == cm.HMM(P)


def test_a_large_sparse_matrix_stays_sparse(extra):
    size = 100_000
    ring = extra("scipy.sparse").diags_array([1.0, 1.0], offsets=[1, 1 - size], shape=(size, size))
    model = cm.HMM(ring)
    assert len(model.alphabet) == model.period() == size and "99,988 more rows" in repr(model)


def test_vast_shapes_are_refused(extra):
    empty = extra("scipy.sparse").coo_array((10**9, 10**9))
    for vast in (empty, np.broadcast_to(0.5, (10**6, 10**6)), np.broadcast_to(0, (10**9, 9, 9))):
        with pytest.raises(cm.LimitExceeded, match="limit"):
            cm.HMM(vast)


def test_a_fitted_model():
    fitted = SimpleNamespace(transmat_=P, emissionprob_=B)
    assert cm.HMM(fitted) == cm.HMM.from_emissions(P, B)
    for other in ({"means_": B}, {"emissionprob_": B, "n_trials": 5}):
        with pytest.raises(cm.InvalidModel, match="one symbol at each step"):
            cm.HMM(SimpleNamespace(transmat_=P, **other))


def test_a_distribution_as_an_array(pd):
    assert np.array(WEATHER.stationary()).tolist() == [4 / 7, 3 / 7]
    assert np.array(WEATHER.stationary(), dtype=object).tolist() == [R(4, 7), R(3, 7)]
    assert np.array(cm.catalog.biased_coin().stationary()).tolist() == [1]
    assert sympy.simplify(np.array(cm.catalog.even().stationary()).sum()) == 1
    assert pd.Series(WEATHER.stationary())["rain"] == R(3, 7)


def test_products_without_a_sign():
    def coin(text):
        return cm.catalog.biased_coin(text).probability("1")

    pairs = [("2p", "2*p"), ("p(1-q)", "p*(1-q)"), ("(1-p)(1-q)r", "(1-p)*(1-q)*r"), ("½p", "p/2")]
    pairs += [("2e-1", "1/5"), ("3p^2(1 - p)/4", "3*p^2*(1-p)/4"), ("p²q", "p^2*q")]
    pairs += [("1 - 2p", "1 - 2*p"), ("alpha(1 - k_A)", "alpha*(1 - k_A)"), ("2e-1p", "p/5")]
    for short, full in pairs:
        assert coin(short) == coin(full)
    for text in (
        "1/2p",
        "1/p(1-q)",
        "f(p)",
        "H(1-p)",
        "2e",
        "1_0",
        "5 ms",
        "1½",
        "p^2n",
    ):
        with pytest.raises(cm.InvalidModel, match="cannot read"):
            coin(text)


def test_a_series_of_values_or_of_counts_is_matched_by_its_labels():
    Series, model = pytest.importorskip("pandas").Series, cm.catalog.golden_mean("1/2")
    assert model.autocorrelation(Series({1: 3, 0: 1}))[0] == R(19, 3)
    assert WEATHER.autocorrelation(Series([3, 1]))[0] == R(31, 7)
    assert cm.catalog.renewal(Series({2: 0.75, 0: 0.25})).probability("1") == R(2, 5)
    assert cm.catalog.markov_chain(0, {"": Series({1: 0.75, 0: 0.25})}).probability("1") == R(3, 4)
    for values in (3, Series({0: 1, 7: 2})):
        with pytest.raises(cm.InvalidInput, match="the values"):
            model.autocorrelation(values)
