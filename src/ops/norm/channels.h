// The steps that batch, group and layer norm share: statistics by one reduction, the result by one
// map, and the same again for the gradient. Maps fuse with the activations around them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

// Contiguous fp32, with an element for each set of elements that is normalised together.
struct Statistics {
  std::optional<View> mean;  // absent for RMS norm, which does not centre
  View rstd;                 // 1 / sqrt(variance + epsilon)
};

// Contiguous, and of one real type.
struct Affine {
  std::optional<View> weight;
  std::optional<View> bias;
};

// Contiguous, and of one real type.
struct RunningStatistics {
  std::optional<View> mean;
  std::optional<View> variance;
  double momentum = 0;
};

// What goes into Statistics::rstd.
enum class Spread : uint8_t {
  Inverse,
  InverseOrZero,  // batch norm's answer where variance and epsilon are both zero
  Variance,
};

// The first `kept_rank` dimensions of `layout` number the statistics, as in a ReductionWalk. They
// must include the mean.
void gather_statistics(runtime::Stream& stream, const View& layout, size_t kept_rank,
                       const Statistics& statistics, double epsilon,
                       Spread spread = Spread::Inverse, const RunningStatistics& running = {});

// A contiguous view's elements in the shape `sizes`, broadcast to the shape of `like`.
View spread_over(const View& values, const Dims& sizes, const View& like);
runtime::Operand spread_or(const std::optional<View>& values, double absent, const Dims& sizes,
                           const View& like);

// The statistics and parameters are broadcast from those shapes, which have the input's rank.
void normalize(runtime::Stream& stream, const View& input, const Statistics& statistics,
               const Dims& statistics_sizes, const Affine& affine, const Dims& affine_sizes,
               const View& output);

struct GradientSums {
  // With the same type and strides, and arranged as a ReductionWalk's layout.
  View grad_output;
  View input;
  size_t kept_rank = 1;

  Statistics statistics;
  // Either each reduced position has a statistic, or each run of this many results shares one.
  bool statistics_by_position = false;
  int64_t results_per_statistic = 1;

  // The sums of grad_output times the normalised input, and of grad_output.
  Affine sums;
  // Takes [3, results] fp32 factors for input_gradient(), from `weight`, which repeats over the
  // results. Results that share a statistic must add up their second and third factors.
  std::optional<View> factors;
  std::optional<View> weight;
};

void sum_gradients(runtime::Stream& stream, const GradientSums& job);

// grad_input = grad_output * scale + (input - mean) * slope + offset
struct Factors {
  View scale;
  View slope;
  View offset;
  runtime::Operand mean;

  // For results that each have their own statistic.
  static Factors of(const View& factors, const Statistics& statistics, const Dims& sizes,
                    const View& like);
};

void input_gradient(runtime::Stream& stream, const View& grad_output, const View& input,
                    const Factors& factors, const View& grad_input);

}  // namespace keel::ops
