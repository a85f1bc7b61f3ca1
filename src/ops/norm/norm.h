// Batch, group, layer and RMS norm.
//
// An input, its result and their gradients share one type and one set of strides.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/norm/channels.h"

namespace keel::ops {

// The gradients to compute. Those of the parameters are contiguous, and of one type.
struct NormGradients {
  std::optional<View> input;
  Affine affine;
};

// Batch and group norm take [batch, channels, places], contiguous or with the channels last.

// Computes `statistics` from the batch.
void batch_statistics(runtime::Stream& stream, const View& input, const Statistics& statistics,
                      double epsilon, Spread spread, const RunningStatistics& running);
// Turns a running variance into Statistics::rstd.
void inverse_deviation(runtime::Stream& stream, const View& variance, double epsilon,
                       const View& rstd);
void batch_norm(runtime::Stream& stream, const View& input, const Statistics& statistics,
                const Affine& affine, const View& output);
// Unless `training`, the statistics are constants.
void batch_norm_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                         const Statistics& statistics, const std::optional<View>& weight,
                         bool training, const NormGradients& gradients);

void group_norm(runtime::Stream& stream, const View& input, int64_t groups, const Affine& affine,
                double epsilon, const Statistics& statistics, const View& output);
void group_norm_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                         int64_t groups, const Statistics& statistics,
                         const std::optional<View>& weight, const NormGradients& gradients);

// These take contiguous [rows, length]. Without statistics.mean they are RMS norm.
void layer_norm(runtime::Stream& stream, const View& input, const Affine& affine, double epsilon,
                const Statistics& statistics, const View& output);
void layer_norm_backward(runtime::Stream& stream, const View& grad_output, const View& input,
                         const Statistics& statistics, const std::optional<View>& weight,
                         const NormGradients& gradients);

}  // namespace keel::ops
