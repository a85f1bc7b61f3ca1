// Convolution of every rank. PyTorch sends all of it to these two operators.
#include <ATen/Context.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include <array>
#include <tuple>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "aten/device/fallback_log.h"
#include "ops/conv/conv.h"

namespace keel::aten {
namespace {

using Gradients = std::tuple<Tensor, Tensor, Tensor>;

struct Options {
  at::IntArrayRef stride;
  at::IntArrayRef padding;
  at::IntArrayRef dilation;
  bool transposed;
  at::IntArrayRef output_padding;
  int64_t groups;
};

// One value may stand for all axes.
int64_t on_axis(at::IntArrayRef values, int64_t axis) {
  return values[values.size() == 1 ? 0 : axis];
}

void check_values(const char* name, at::IntArrayRef values, int64_t axes, int64_t least) {
  TORCH_CHECK(values.size() == 1 || std::ssize(values) == axes, "expected ", name,
              " to be a single integer value or a list of ", axes,
              " values to match the convolution dimensions, but got ", name, "=", values);
  for (const int64_t value : values) {
    TORCH_CHECK(value >= least, name, " should be ",
                least > 0 ? "greater than zero" : "non-negative", ", but got ", values);
  }
}

void check_same_type(const Tensor& input, const char* name, const Tensor& other) {
  TORCH_CHECK(input.scalar_type() == other.scalar_type() && input.device() == other.device(),
              "Input type (", input.toString(), ") and ", name, " type (", other.toString(),
              ") should be the same");
}

int64_t output_length(const Options& options, int64_t axis, int64_t length, int64_t taps) {
  const int64_t stride = on_axis(options.stride, axis);
  const int64_t dilation = on_axis(options.dilation, axis);
  const int64_t border = 2 * on_axis(options.padding, axis);
  const int64_t reach = ((taps - 1) * dilation) + 1;
  if (!options.transposed) {
    TORCH_CHECK(length + border >= reach, "Kernel size can't be greater than actual input size");
    return ((length + border - reach) / stride) + 1;
  }
  const int64_t extra = on_axis(options.output_padding, axis);
  TORCH_CHECK(extra < stride || extra < dilation,
              "output padding must be smaller than either stride or dilation, but got "
              "output_padding=",
              options.output_padding, ", stride=", options.stride, ", dilation=", options.dilation);
  return ((length - 1) * stride) - border + reach + extra;
}

// Checks the arguments. aten::convolution makes only some of these checks, and can be bypassed.
at::DimVector output_sizes(const Tensor& input, const Tensor& weight, const Options& options) {
  const int64_t axes = weight.dim() - 2;
  TORCH_CHECK(axes >= 1 && axes <= 3 && input.dim() == weight.dim(),
              "Expected an input and a weight that both have 3, 4 or 5 dimensions, but got ",
              input.sizes(), " and ", weight.sizes());
  check_same_type(input, "weight", weight);
  check_values("stride", options.stride, axes, 1);
  check_values("padding", options.padding, axes, 0);
  check_values("dilation", options.dilation, axes, 1);
  if (options.transposed) check_values("output_padding", options.output_padding, axes, 0);
  TORCH_CHECK(options.groups > 0 && weight.size(0) % options.groups == 0,
              "Given groups=", options.groups,
              ", expected weight to be divisible by it at dimension 0, but got ", weight.sizes());
  std::array channels{weight.size(1) * options.groups, weight.size(0)};
  if (options.transposed) std::swap(channels[0], channels[1]);
  TORCH_CHECK(input.size(1) == channels[0], "Given groups=", options.groups, ", weight of size ",
              weight.sizes(), ", expected input", input.sizes(), " to have ", channels[0],
              " channels, but got ", input.size(1), " channels instead");

  at::DimVector sizes{input.size(0), channels[1]};
  for (int64_t axis = 0; axis < axes; ++axis) {
    TORCH_CHECK(weight.size(2 + axis) > 0, "kernel size should be greater than zero, but got ",
                weight.sizes().slice(2));
    sizes.push_back(output_length(options, axis, input.size(2 + axis), weight.size(2 + axis)));
    TORCH_CHECK(sizes.back() > 0, "Given input size per channel: ", input.sizes().slice(2),
                ". Output size is too small");
  }
  return sizes;
}

at::MemoryFormat choose_format(const Tensor& input, const Tensor& weight) {
  const at::MemoryFormat format = input.suggest_memory_format();
  return format == at::MemoryFormat::Contiguous ? weight.suggest_memory_format() : format;
}

// The setting for products decides, since that of cuDNN allows TF32 by default.
bool allows_approximation() {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
         at::Float32Precision::TF32;
}

// Kernels take three axes, of which the missing ones are the outer.
ops::Convolution describe(const Options& options, int64_t axes, at::MemoryFormat format) {
  ops::Convolution convolution{.groups = options.groups,
                               .channels_last = format != at::MemoryFormat::Contiguous,
                               .approximate = allows_approximation()};
  for (int64_t axis = 0; axis < axes; ++axis) {
    convolution.stride[3 - axes + axis] = on_axis(options.stride, axis);
    convolution.padding[3 - axes + axis] = on_axis(options.padding, axis);
    convolution.dilation[3 - axes + axis] = on_axis(options.dilation, axis);
  }
  return convolution;
}

View volume_of(const Tensor& tensor) {
  View view = view_of(tensor);
  while (view.rank() < 5) view = view.unsqueeze(2);
  return view;
}

// A convolution in either direction, between dense tensors.
void apply_filter(const ops::Convolution& convolution, bool transposed, const Tensor& source,
                  const Tensor& weight, const std::optional<View>& bias, const Tensor& target) {
  const auto kernel = transposed ? ops::convolve_transposed : ops::convolve;
  kernel(stream_of(source), convolution, volume_of(source), volume_of(weight), bias,
         volume_of(target));
}

void check_has_kernel(const Tensor& input) {
  if (!is_real(dtype_of(input.scalar_type()))) {
    throw Unsupported("no kernel for {}", c10::toString(input.scalar_type()));
  }
}

Tensor forward_on_device(const Tensor& input, const Tensor& weight, const Tensor& bias,
                         const Options& options, at::IntArrayRef sizes) {
  check_has_kernel(input);
  const at::MemoryFormat format = choose_format(input, weight);
  Tensor output = at::empty(sizes, input.options(), format);
  if (output.numel() == 0) return output;
  TORCH_CHECK(input.numel() > 0,
              "Only zero batch inputs are supported, but got input shape: ", input.sizes());
  const Tensor dense_bias = bias.defined() ? bias.contiguous() : bias;
  apply_filter(describe(options, input.dim() - 2, format), options.transposed,
               input.contiguous(format), weight, optional_view_of(dense_bias), output);
  return output;
}

Gradients backward_on_device(const Tensor& grad_output, const Tensor& input, const Tensor& weight,
                             const Options& options, std::array<bool, 3> mask) {
  check_has_kernel(input);
  const at::MemoryFormat format = choose_format(input, weight);
  const ops::Convolution convolution = describe(options, input.dim() - 2, format);
  const Tensor gradient = grad_output.contiguous(format);
  const bool empty = gradient.numel() == 0 || input.numel() == 0;
  Tensor grad_input;
  Tensor grad_weight;
  Tensor grad_bias;
  if (mask[0]) {
    grad_input = at::empty(input.sizes(), input.options(), format);
    if (empty) {
      grad_input.zero_();
    } else {
      apply_filter(convolution, !options.transposed, gradient, weight, std::nullopt, grad_input);
    }
  }
  if (mask[1]) {
    grad_weight = at::empty(weight.sizes(), weight.options(), format);
    const Tensor source = input.contiguous(format);
    if (empty) {
      grad_weight.zero_();
    } else {
      ops::convolution_weight_gradient(
          stream_of(input), convolution, volume_of(options.transposed ? gradient : source),
          volume_of(options.transposed ? source : gradient), volume_of(grad_weight));
    }
  }
  if (mask[2]) {
    constexpr std::array<int64_t, 4> kAllButChannels{0, 2, 3, 4};
    grad_bias = at::sum(gradient, at::IntArrayRef(kAllButChannels.data(), input.dim() - 1));
  }
  return {grad_input, grad_weight, grad_bias};
}

Tensor move_to(const Tensor& tensor, at::Device device) {
  return tensor.defined() ? tensor.to(device) : tensor;
}

// The CPU has no kernel for either operator, so their fallbacks call the public ones.
Tensor convolution(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& any_bias,
                   at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                   bool transposed, at::IntArrayRef output_padding, int64_t groups) {
  const Options options{stride, padding, dilation, transposed, output_padding, groups};
  const at::DimVector sizes = output_sizes(input, weight, options);
  const Tensor bias = any_bias.value_or(Tensor());
  if (bias.defined()) {
    check_same_type(input, "bias", bias);
    TORCH_CHECK(bias.dim() == 1 && bias.size(0) == sizes[1],
                "expected bias to be 1-dimensional with ", sizes[1],
                " elements, but got bias of size ", bias.sizes(), " instead");
  }
  try {
    return forward_on_device(input, weight, bias, options, sizes);
  } catch (const Unsupported& reason) {
    log_fallback("aten::convolution", reason.what());
  }
  return at::convolution(input.cpu(), weight.cpu(), move_to(bias, at::kCPU), stride, padding,
                         dilation, transposed, output_padding, groups)
      .to(input.device());
}

Gradients convolution_backward(const Tensor& grad_output, const Tensor& input, const Tensor& weight,
                               at::IntArrayRef stride, at::IntArrayRef padding,
                               at::IntArrayRef dilation, bool transposed,
                               at::IntArrayRef output_padding, int64_t groups,
                               std::array<bool, 3> mask) {
  const Options options{stride, padding, dilation, transposed, output_padding, groups};
  const at::DimVector sizes = output_sizes(input, weight, options);
  check_same_type(input, "grad_output", grad_output);
  TORCH_CHECK(grad_output.sizes() == at::IntArrayRef(sizes), "Expected grad_output of size ",
              at::IntArrayRef(sizes), ", but got ", grad_output.sizes());
  try {
    return backward_on_device(grad_output, input, weight, options, mask);
  } catch (const Unsupported& reason) {
    log_fallback("aten::convolution_backward", reason.what());
  }
  const auto [grad_input, grad_weight, grad_bias] = at::convolution_backward(
      grad_output.cpu(), input.cpu(), weight.cpu(), at::IntArrayRef(sizes[1]), stride, padding,
      dilation, transposed, output_padding, groups, mask);
  const at::Device device = input.device();
  return {move_to(grad_input, device), move_to(grad_weight, device), move_to(grad_bias, device)};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_operator(library, "convolution_overrideable", convolution, {.any_dtype = true});
  add_operator(library, "convolution_backward_overrideable", convolution_backward,
               {.any_dtype = true});
}

}  // namespace keel::aten
