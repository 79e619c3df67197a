import numpy as np
import pytest

import exactcm as cm


@pytest.mark.parametrize("index", [-1, 1.5])
def test_a_member_of_a_family_has_a_whole_index(index):
    both = cm.catalog.sns("1/2", "1/2").bidirectional_machine()
    assert both.weight(("0 1^n", 1), "0 1") == both.weight("0 1", "0 1") > 0
    with pytest.raises(cm.InvalidInput, match="whole number"):
        both.weight(("0 1^n", index), "0 1")


def test_values_of_symbols_may_be_an_array_and_none_is_dropped():
    model = cm.catalog.golden_mean("1/2")
    assert model.autocorrelation(np.array([-2, 2]))[0] == 4
    with pytest.raises(cm.InvalidInput, match="more values"):
        model.autocorrelation([0, 1, 2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cm.parameters(5), "names such as"),
        (lambda: cm.sweep(cm.catalog.even().entropy_rate(), {"p": [[1], [1, 0]]}), "values of p"),
        (lambda: cm.catalog.even().sequence("1^n")[0:4:0], "a step"),
    ],
)
def test_malformed_values_are_named(call, cause):
    with pytest.raises(cm.InvalidInput, match=cause):
        call()
