// torch.nn.functional.grid_sample, in two and three dimensions.
#include "ops/vision/grid_sample.h"

#include <ATen/native/GridSamplerUtils.h>

#include "aten/spatial/geometry.h"

namespace keel::aten {
namespace {

ops::GridSampling checked_sampling(size_t rank, const Tensor& input, const Tensor& grid,
                                   int64_t filter, int64_t border, bool aligns_corners) {
  at::native::check_grid_sampler_common(input, grid);
  if (rank == 2) {
    at::native::check_grid_sampler_2d(input, grid);
  } else {
    at::native::check_grid_sampler_3d(input, grid, filter);
  }
  check_real(input, "grid_sampler");
  TORCH_CHECK(grid.dtype() == input.dtype(), "expected scalar type ", input.scalar_type(),
              " but found ", grid.scalar_type());
  TORCH_CHECK(filter >= 0 && filter <= 2 && border >= 0 && border <= 2,
              "grid_sampler(): unknown interpolation mode ", filter, " or padding mode ", border);
  return {static_cast<ops::GridFilter>(filter), static_cast<ops::GridBorder>(border),
          aligns_corners};
}

template <size_t Rank>
Tensor forward(const Tensor& input, const Tensor& grid, int64_t filter, int64_t border,
               bool aligns_corners) {
  const auto sampling = checked_sampling(Rank, input, grid, filter, border, aligns_corners);
  Tensor samples = input.new_empty(with_last_sizes(input, grid.sizes().slice(1, Rank)));
  ops::grid_sample(stream_of(input), sampling, volumes_of(input, Rank), view_of(grid.contiguous()),
                   volumes_of(samples, Rank));
  return samples;
}

template <size_t Rank>
std::tuple<Tensor, Tensor> backward(const Tensor& gradient, const Tensor& input, const Tensor& grid,
                                    int64_t filter, int64_t border, bool aligns_corners,
                                    std::array<bool, 2> wanted) {
  const auto sampling = checked_sampling(Rank, input, grid, filter, border, aligns_corners);
  check_gradient(gradient, input.scalar_type(),
                 with_last_sizes(input, grid.sizes().slice(1, Rank)));
  runtime::Stream& stream = stream_of(input);
  const Tensor points = grid.contiguous();
  const Tensor grid_gradient = grid.new_empty(grid.sizes());
  const auto differentiate = [&](const std::optional<ops::GridTaps>& taps) {
    ops::grid_sample_backward(stream, sampling, volumes_of(input, Rank), view_of(points),
                              volumes_of(gradient, Rank), view_of(grid_gradient), taps);
  };
  if (!wanted[0] || gradient.numel() == 0) {
    differentiate(std::nullopt);
    return {wanted[0] ? input.new_zeros(input.sizes()) : Tensor(), grid_gradient};
  }

  const int64_t count =
      grid.numel() / grid.size(-1) * ops::taps_per_point(sampling.filter, view_of(points));
  const Tensor keys = input.new_empty({count}, at::kInt);
  const Tensor weights = input.new_empty({count}, at::kFloat);
  differentiate(ops::GridTaps{view_of(keys), view_of(weights)});
  const auto [sorted, order] = keys.sort(/*stable=*/true, 0, false);
  const Tensor result = input.new_empty(input.sizes());
  ops::gather_grid_taps(stream, {view_of(sorted), view_of(weights)}, view_of(order),
                        volumes_of(gradient.flatten(2), 1), volumes_of(result.flatten(2), 1));
  return {result, grid_gradient};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "grid_sampler_2d", forward<2>);
  add_operator(library, "grid_sampler_3d", forward<3>);
  add_operator(library, "grid_sampler_2d_backward", backward<2>);
  add_operator(library, "grid_sampler_3d_backward", backward<3>);
}

}  // namespace keel::aten
