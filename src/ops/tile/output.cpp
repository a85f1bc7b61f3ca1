#include "ops/tile/output.h"

namespace keel::ops {
namespace {

// Whether every four neighbours in a row can be moved by one aligned access.
bool has_wide_rows(const View& view) {
  const auto steps_evenly = [&](size_t dim) {
    return view.sizes[dim] == 1 || view.strides[dim] % 4 == 0;
  };
  return view.strides[2] == 1 && view.sizes[2] % 4 == 0 && steps_evenly(0) && steps_evenly(1) &&
         view.is_aligned(4 * size_of(view.dtype));
}

bool is_wide(const ProductOutput& output) {
  return has_wide_rows(output.target) && (!output.addend || has_wide_rows(*output.addend));
}

}  // namespace

void bind_strides(runtime::Launch& launch, const View& view) {
  to_u32(view.extent());
  for (size_t dim = 0; dim < 3; ++dim) launch.u32(view.sizes[dim] == 1 ? 0 : view.strides[dim]);
}

void bind_output(runtime::Launch& launch, const ProductOutput& output) {
  launch.writes(output.target).reads(output.addend);
  launch.fuses_output(output.target, is_wide(output) ? 4 : 1);
  bind_strides(launch, output.target);
  bind_strides(launch, output.addend.value_or(output.target));
  launch.f32(output.alpha).f32(output.beta);
}

void define_output(codegen::Variant& variant, const ProductOutput& output, bool unrolled) {
  const bool wide = is_wide(output);
  const std::optional<View>& addend = output.addend;
  variant.dtype("OUT", output.target.dtype)
      .define("OUT_WIDE", wide)
      .define("OUT_UNROLLED", unrolled && !wide)
      .define("HAS_ADDEND", (wide || unrolled) && addend)
      .define("ADDEND_IS_ROW", wide && addend && size_of(addend->dtype) == 2 &&
                                   addend->sizes[1] > 1 && addend->strides[1] == 0);
}

void with_splits(runtime::Stream& stream, int64_t splits, const ProductOutput& output,
                 const std::function<void(const ProductOutput&)>& multiply) {
  if (splits == 1) {
    multiply(output);
    return;
  }
  const Dims& sizes = output.target.sizes;
  const runtime::Scratch partials =
      stream.scratch(DType::F32, {splits, sizes[0], sizes[1], sizes[2]});
  multiply({.target = View::contiguous(partials.view().data, DType::F32,
                                       {splits * sizes[0], sizes[1], sizes[2]})});
  sum_splits(stream, partials.view(), output);
}

void sum_splits(runtime::Stream& stream, const View& partials, const ProductOutput& output) {
  constexpr int64_t kThreads = 128;
  const Dims& sizes = output.target.sizes;
  const int64_t quads_in_row = ceil_div(sizes[2], 4);
  const int64_t quads = sizes[0] * sizes[1] * quads_in_row;
  codegen::Variant variant("ops/tile/sum_splits.comp", kThreads);
  const int64_t team = partials.sizes[0] > 16 ? 16 : 1;
  define_output(variant.define("TEAM", team), output);
  runtime::Launch launch = stream.launch(variant);
  bind_output(launch, output);
  launch.reads(partials)
      .u32(partials.sizes[0])
      .u32(output.target.numel())
      .u32(quads)
      .u32(sizes[2])
      .divisor(quads_in_row)
      .divisor(sizes[1])
      .cost(to_u32(partials.numel()))
      .dispatch(ceil_div(quads, kThreads / team));
}

}  // namespace keel::ops
