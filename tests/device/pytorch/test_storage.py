import pytest
import torch
from oracle import check


def test_views_share_memory():
    x = torch.arange(24.0).to("keel")
    views = [
        x.view(4, 6).t(),
        x.unfold(0, 4, 5),
        x.as_strided((2, 2), (3, 1), 5),
        x.view(torch.int32),
    ]
    views.append(torch.view_as_real(torch.view_as_complex(x.view(12, 2))))
    x.zero_()
    assert not any(view.cpu().any() for view in views)
    assert x[3:].data_ptr() == x.data_ptr() + 12


def test_a_view_cannot_leave_its_storage():
    with pytest.raises(RuntimeError, match="out of bounds for storage"):
        torch.empty(4, device="keel").as_strided((5,), (1,))


@pytest.mark.modes
def test_resize_keeps_what_fits():
    assert torch.arange(7.0).to("keel").resize_(4, 50)[0, :7].tolist() == list(range(7))
    check(lambda x: x.resize_(2, 2), torch.arange(7.0))
    x = torch.empty(0, device="keel").resize_(2, 3, 4, 5, memory_format=torch.channels_last)
    assert x.stride() == (60, 1, 15, 3)
    assert x.resize_(2, 3, 4, 5).stride() == (60, 1, 15, 3)


def test_a_failed_resize_leaves_the_tensor_whole():
    x = torch.ones(3, device="keel")
    with pytest.raises(torch.OutOfMemoryError):
        x.resize_(2**45)
    with pytest.raises(RuntimeError, match="negative"):
        x.resize_(-1)
    assert x.tolist() == [1, 1, 1]


def test_set():
    source, x = torch.arange(6.0).to("keel"), torch.empty(0, device="keel")
    assert x.set_(source).is_set_to(source)
    assert x.set_(source.untyped_storage(), 1, (2, 2), (1, 2)).tolist() == [[1, 3], [2, 4]]
    assert x.set_(source.untyped_storage()).shape == (6,)
    assert x.set_().shape == (0,)
    with pytest.raises(RuntimeError, match="devices must match"):
        x.set_(torch.ones(2).untyped_storage())


def test_a_storage_can_be_freed_and_regrown():
    x = torch.ones(64, device="keel")
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError):
        x.cpu()
    x.untyped_storage().resize_(256)
    assert x.fill_(2).tolist() == [2] * 64


def test_deterministic_mode_fills_new_memory():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.empty(5, device="keel").cpu().isnan().all()
    finally:
        torch.use_deterministic_algorithms(False)


def test_tensor_methods_and_printing():
    x = torch.tensor([1.5, 2.0]).keel()
    assert x.is_keel
    assert x.untyped_storage().device == x.device == torch.device("keel:0")
    assert repr(x) == "tensor([1.5000, 2.0000], device='keel:0')"
    large = torch.randn(50, 50)
    assert repr(large.keel()).startswith(repr(large)[:-1])
