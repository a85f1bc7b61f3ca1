import copy
import io
import pickle

import pytest
import torch
from processes import run_python
from torch import nn


def tied_model():
    model = nn.Sequential(nn.Embedding(7, 4), nn.BatchNorm1d(4), nn.Linear(4, 7))
    model[2].weight = model[0].weight
    return model


def reload(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def assert_same_state(got, want, device):
    assert {tensor.device.type for tensor in got.values()} == {device}
    torch.testing.assert_close(got, want, rtol=0, atol=0, check_device=False)


def test_moving_a_model_keeps_its_parameters_and_ties():
    model = tied_model()
    weight = model[0].weight
    for device in ("keel", "cpu"):
        model.to(device)
        assert model[0].weight is model[2].weight is weight
        assert weight.device.type == device


@pytest.mark.parametrize("saved_on", ["cpu", "keel"])
@pytest.mark.parametrize("location", [None, "cpu", "keel", torch.device("keel:0")])
def test_state_dict_and_map_location(saved_on, location):
    state = tied_model().to(saved_on).state_dict()
    loaded = reload(state, map_location=location)
    assert_same_state(loaded, state, torch.device(location or saved_on).type)
    assert loaded["0.weight"].data_ptr() == loaded["2.weight"].data_ptr()
    model = tied_model().to("keel")
    model.load_state_dict(loaded)
    assert_same_state(model.state_dict(), state, "keel")


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda m: pickle.loads(pickle.dumps(m)),
        lambda m: reload(m, weights_only=False),
    ],
    ids=["deepcopy", "pickle", "save"],
)
def test_whole_models(duplicate):
    model = tied_model().to("keel")
    twin = duplicate(model)
    assert_same_state(twin.state_dict(), model.state_dict(), "keel")
    assert twin[0].weight is twin[2].weight
    assert twin[0].weight.data_ptr() != model[0].weight.data_ptr()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reload])
def test_views_still_share_their_storage(duplicate):
    base = torch.arange(12).view(3, 4).to("keel")
    whole, column, nothing = duplicate([base, base[1:, 2], base.new_empty(0)])
    assert column.tolist() == [6, 10]
    whole.zero_()
    assert column.tolist() == [0, 0]
    assert base[2, 2].item() == 10
    assert nothing.is_keel


def test_a_checkpoint_loads_without_keel(tmp_path):
    model = tied_model().to("keel")
    torch.save({"model": model, "state": model.state_dict()}, tmp_path / "whole.pt")
    torch.save(model.state_dict(), tmp_path / "state.pt")
    printed = run_python(
        f"""
        import sys, torch
        sys.modules["torch_keel"] = None
        whole = torch.load({str(tmp_path / "whole.pt")!r}, map_location="cpu", weights_only=False)
        state = torch.load({str(tmp_path / "state.pt")!r}, map_location="cpu")
        print(whole["model"][0].weight.tolist(), state["0.weight"].tolist())
        """,
        prelude="",
    )
    assert printed == " ".join([str(model[0].weight.tolist())] * 2)
