// torchvision's detection operators. The dispatcher keeps a kernel aside until its operator is
// defined, so these exist only once torchvision is imported, before or after Keel.
#include "aten/spatial/geometry.h"
#include "ops/vision/nms.h"
#include "ops/vision/roi_align.h"

namespace keel::aten {
namespace {

Tensor nms(const Tensor& boxes, const Tensor& scores, double threshold) {
  TORCH_CHECK(boxes.dim() == 2, "boxes should be a 2d tensor, got ", boxes.dim(), "D");
  TORCH_CHECK(boxes.size(1) == 4, "boxes should have 4 elements in dimension 1, got ",
              boxes.size(1));
  TORCH_CHECK(scores.dim() == 1, "scores should be a 1d tensor, got ", scores.dim(), "D");
  TORCH_CHECK(boxes.size(0) == scores.size(0),
              "boxes and scores should have same number of elements in dimension 0, got ",
              boxes.size(0), " and ", scores.size(0));
  check_real(boxes, "nms_kernel");
  Tensor kept = boxes.new_empty({boxes.size(0)}, at::kLong);
  if (kept.numel() == 0) return kept;
  const Tensor order = scores.argsort(/*stable=*/true, 0, /*descending=*/true).contiguous();
  const Tensor sorted = boxes.index_select(0, order).to(at::kFloat).contiguous();
  const int64_t count = ops::suppress_overlaps(stream_of(boxes), view_of(sorted), view_of(order),
                                               threshold, view_of(kept));
  return kept.resize_({count});
}

Tensor checked_regions(const Tensor& regions, const Tensor& values) {
  TORCH_CHECK(regions.dim() == 2 && regions.size(1) == 5, "rois must have shape as Tensor[K, 5]");
  TORCH_CHECK(values.dim() == 4, "roi_align expects a 4D tensor, but got sizes ", values.sizes());
  TORCH_CHECK(regions.dtype() == values.dtype(), "Expected 'rois' to have the type ",
              values.scalar_type(), ", but got ", regions.scalar_type());
  check_real(values, "roi_align");
  return regions.to(at::kFloat).contiguous();
}

ops::RoiSampling sampling_of(double scale, int64_t samples, bool aligned) {
  TORCH_CHECK(samples <= 1024, "roi_align: a sampling_ratio of ", samples, " is too large");
  return {static_cast<float>(scale), static_cast<int32_t>(std::max<int64_t>(samples, 0)), aligned};
}

Tensor roi_align(const Tensor& maps, const Tensor& regions, double scale, int64_t rows,
                 int64_t columns, int64_t samples, bool aligned) {
  const Tensor dense = checked_regions(regions, maps);
  Tensor bins = maps.new_empty({regions.size(0), maps.size(1), rows, columns});
  if (maps.size(2) == 0 || maps.size(3) == 0) return bins.zero_();
  ops::roi_align(stream_of(maps), sampling_of(scale, samples, aligned), volumes_of(maps, 2),
                 view_of(dense), volumes_of(bins, 2));
  return bins;
}

Tensor roi_align_backward(const Tensor& gradient, const Tensor& regions, double scale, int64_t rows,
                          int64_t columns, int64_t images, int64_t channels, int64_t height,
                          int64_t width, int64_t samples, bool aligned) {
  const Tensor dense = checked_regions(regions, gradient);
  check_gradient(gradient, regions.scalar_type(), {regions.size(0), channels, rows, columns});
  Tensor result = gradient.new_empty({images, channels, height, width});
  ops::roi_align_backward(stream_of(gradient), sampling_of(scale, samples, aligned),
                          volumes_of(gradient, 2), view_of(dense), volumes_of(result, 2));
  return result;
}

// Coordinates need fp32. A floating-point result goes back to the first argument's type.
void run_in_fp32(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastPrivateUse1);
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  const at::ScalarType type = arguments.front().toTensor().scalar_type();
  for (c10::IValue& argument : arguments) {
    if (!argument.isTensor()) continue;
    const Tensor tensor = argument.toTensor();
    if (at::isReducedFloatingType(tensor.scalar_type())) argument = tensor.to(at::kFloat);
  }
  op.callBoxed(stack);
  const Tensor result = stack->back().toTensor();
  if (result.is_floating_point()) stack->back() = result.to(type);
}

}  // namespace

TORCH_LIBRARY_IMPL(torchvision, PrivateUse1, library) {
  add_operator(library, "torchvision::nms", nms);
  add_operator(library, "torchvision::roi_align", roi_align);
  add_operator(library, "torchvision::_roi_align_backward", roi_align_backward);
}

TORCH_LIBRARY_IMPL(torchvision, AutocastPrivateUse1, library) {
  for (const char* name : {"nms", "roi_align"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_in_fp32>());
  }
}

}  // namespace keel::aten
