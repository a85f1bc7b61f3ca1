"""USE_KEEL, as people type it."""

import pytest
import torch_keel_switch


@pytest.mark.parametrize(
    ("values", "is_on"),
    [(["1", "true", " On ", "YES\n"], True), (["", " ", "0", "False", "off ", "no"], False)],
)
def test_every_usual_spelling(values, is_on, monkeypatch):
    for value in values:
        monkeypatch.setenv("USE_KEEL", value)
        assert torch_keel_switch.is_on() is is_on


def test_a_bad_value_is_refused(monkeypatch):
    monkeypatch.setenv("USE_KEEL", "maybe")
    with pytest.raises(ValueError, match=r"USE_KEEL='maybe' is not valid.*true, on, yes, 0"):
        torch_keel_switch.autoload()
