import pytest
import torch
from oracle import assert_matches, check, gapped
from processes import run_python
from torchvision import ops


def random_boxes(count, extent, largest):
    corners = torch.rand(count, 2) * extent - 0.1 * extent
    return torch.cat([corners, corners + torch.rand(count, 2) * largest], 1)


def random_regions(count, images, extent, largest):
    return torch.cat([torch.randint(images, (count, 1)), random_boxes(count, extent, largest)], 1)


@pytest.mark.parametrize(
    "count",
    [0, 1, 33, 1024, pytest.param(2500, marks=pytest.mark.modes)],
)
@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.7])
def test_nms(count, threshold):
    check(ops.nms, random_boxes(count, 100, 40), torch.rand(count), threshold)


def test_nms_follows_a_long_chain_of_suppressions():
    left = torch.arange(1100.0)[:, None]
    boxes = left * torch.tensor([1, 0, 1, 0]) + torch.tensor([0, 0, 4, 1])
    check(ops.nms, boxes, torch.ones(1100), 0.5)


def test_nms_at_the_threshold_and_with_empty_boxes():
    boxes = torch.tensor([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 5, 5], [5, 5, 5, 5]]).float()
    for threshold in (0.5, 0.49999999999, -1.0):
        check(ops.nms, gapped(boxes), torch.tensor([4.0, 3, 2, 1]), threshold)


@pytest.mark.modes
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [-1, 2])
def test_roi_align(samples, aligned):
    for shape, count, bins in (((2, 6, 13, 20), 150, (3, 5)), ((1, 1, 30, 27), 5, (2, 2))):
        maps = torch.randn(shape, requires_grad=True)
        regions = random_regions(count, shape[0], 50, 60)
        for layout in (maps, gapped(maps)):
            check(
                ops.roi_align, layout, regions, bins, 0.5, samples, aligned, tolerance=(1e-4, 1e-4)
            )


def test_roi_align_with_no_regions_or_odd_ones():
    maps = torch.randn(1, 2, 8, 8, requires_grad=True)
    check(ops.roi_align, maps, torch.zeros(0, 5), 2)
    odd = torch.tensor([[0, 3, 3, 3, 3], [0, -300, -200, 400, 500], [0, 50, 50, 60, 60]]).float()
    check(ops.roi_align, maps, odd, 2, aligned=True)


def test_roi_align_finishes_on_boxes_that_are_not_finite():
    maps = torch.randn(1, 2, 8, 8, device="keel", requires_grad=True)
    sizes = torch.tensor([1e9, 1e30, float("inf"), float("nan")])[:, None]
    regions = (sizes * torch.tensor([1, -1, -1, 1, 1])).index_fill(1, torch.tensor(0), 0)
    ops.roi_align(maps, regions.to("keel"), 2).sum().backward()
    assert maps.grad.cpu().abs().max() < 1e-6


def test_roi_align_reports_a_missing_image():
    regions = torch.tensor([[2.0, 0, 0, 4, 4]], device="keel")
    with pytest.raises(IndexError, match="roi_align"):
        ops.roi_align(torch.ones(2, 1, 8, 8, device="keel"), regions, 2).cpu()


def test_autocast_keeps_coordinates_in_fp32():
    maps, regions = torch.randn(1, 3, 9, 9).half(), random_regions(6, 1, 9, 5)
    scores = torch.rand(6).half()
    with torch.autocast("keel"):
        pooled = ops.roi_align(maps.to("keel"), regions.to("keel"), 2)
        kept = ops.nms(regions[:, 1:].to("keel"), scores.to("keel"), 0.2)
    assert_matches(pooled, ops.roi_align(maps.float(), regions, 2).half())
    assert_matches(kept, ops.nms(regions[:, 1:], scores.float(), 0.2))


def test_torchvision_may_be_imported_first():
    source = """
        boxes = torch.tensor([[0.0, 0, 1, 1]] * 2, device="keel")
        print(torchvision.ops.nms(boxes, boxes[:, 0], 0.5).tolist())
    """
    prelude = "import torch, torchvision, torch_keel\n"
    assert run_python(source, prelude=prelude, KEEL_FALLBACK="error") == "[0]"


@pytest.mark.gpu
@pytest.mark.parametrize("bins", [7, 14])
def test_roi_align_at_the_size_of_mask_rcnn(bins):
    maps = torch.randn(2, 32, 200, 304, requires_grad=True)
    regions = random_regions(1024, 2, 900, 150)
    check(ops.roi_align, maps, regions, bins, 0.25, 2, tolerance=(1e-3, 1e-3))
