// The fused optimizers, and the operators behind GradScaler.
#include <list>

#include "aten/common/registry.h"
#include "aten/common/tensors.h"
#include "aten/pointwise/iterate.h"
#include "ops/optim/optim.h"
#include "runtime/reach.h"

namespace keel::aten {
namespace {

using at::TensorList;
using OptionalTensor = std::optional<Tensor>;

// Turns a kernel's tensors into flat arrays whose elements correspond. One that is laid out like
// the first is used as it is; any other goes through a copy.
class FlatArrays {
 public:
  View add(const Tensor& tensor, bool written = true) {
    const Tensor& usable = has_layout(tensor) ? tensor : stage(tensor, written);
    if (model_ == nullptr) model_ = &usable;
    return View::contiguous(memory::Pointer::from_raw(usable.const_data_ptr()),
                            dtype_of(usable.scalar_type()), {usable.numel()});
  }

  void write_back() const {
    for (const Copy& copy : copies_) {
      if (copy.written) copy.original.copy_(copy.staged);
    }
  }

 private:
  struct Copy {
    Tensor original;
    Tensor staged;
    bool written;
  };

  bool has_layout(const Tensor& tensor) const {
    if (model_ == nullptr) return tensor.is_non_overlapping_and_dense();
    return tensor.strides() == model_->strides() ||
           (tensor.is_contiguous() && model_->is_contiguous());
  }

  const Tensor& stage(const Tensor& tensor, bool written) {
    const Tensor staged =
        model_ == nullptr
            ? tensor.contiguous()
            : tensor.new_empty_strided(tensor.sizes(), model_->strides()).copy_(tensor);
    return copies_.emplace_back(tensor, staged, written).staged;
  }

  const Tensor* model_ = nullptr;
  std::list<Copy> copies_;
};

// One-element tensors as fp32 on the device. Their views last as long as this does.
class DeviceNumbers {
 public:
  explicit DeviceNumbers(at::Device device) : device_(device) {}

  std::optional<View> add(const char* name, const OptionalTensor& tensor) {
    if (!tensor || !tensor->defined()) return std::nullopt;
    TORCH_CHECK(tensor->numel() == 1, name, " must be a 1-element tensor.");
    if (tensor->device() == device_ && tensor->scalar_type() == at::kFloat) return view_of(*tensor);
    return view_of(converted_.emplace_back(tensor->to(device_, at::kFloat)));
  }

 private:
  at::Device device_;
  std::vector<Tensor> converted_;
};

void check_real(const char* op, const Tensor& tensor) {
  if (!tensor.is_floating_point()) refuse_type(op, tensor.scalar_type());
}

struct StepLists {
  TensorList parameters;
  TensorList gradients;
  std::vector<TensorList> states;
  std::optional<TensorList> steps;

  void check(const char* op) const {
    TORCH_CHECK(!steps || steps->size() == parameters.size(), op, ": expected ", parameters.size(),
                " step counts but got ", steps->size());
    check_list(op, parameters, parameters);
    check_list(op, gradients, gradients);
    for (const TensorList list : states) check_list(op, list, states.front());
  }

 private:
  void check_list(const char* op, TensorList list, TensorList of_same_type) const {
    TORCH_CHECK(list.size() == parameters.size(),
                "Tensor lists must have the same number of tensors, got ", parameters.size(),
                " and ", list.size());
    for (size_t i = 0; i < list.size(); ++i) {
      check_real(op, list[i]);
      TORCH_CHECK(list[i].is_privateuseone() && list[i].device() == parameters[0].device() &&
                      list[i].sizes() == parameters[i].sizes() &&
                      list[i].dtype() == of_same_type[i].dtype(),
                  op, ": parameters, gradients and states must have the same sizes and device, ",
                  "and states the same dtype, but those at index ", i, " do not");
      // No later launch may refuse its tensor, since the fallback would then repeat earlier ones.
      runtime::check_reach(view_of(list[i]));
    }
  }
};

void set_rate(ops::StepOptions& options, DeviceNumbers& /*numbers*/, double rate) {
  options.rate = rate;
}

void set_rate(ops::StepOptions& options, DeviceNumbers& numbers, const Tensor& rate) {
  if (rate.is_cpu()) {
    options.rate = rate.item<double>();
  } else {
    options.rate_on_device = numbers.add("lr", rate);
  }
}

template <class Rate>
void step(const char* op, const ops::Optimizer& optimizer, const StepLists& lists, const Rate& rate,
          ops::StepOptions options, const OptionalTensor& grad_scale,
          const OptionalTensor& found_inf) {
  lists.check(op);
  if (lists.parameters.empty()) return;
  runtime::Stream& stream = stream_of(lists.parameters[0]);
  DeviceNumbers numbers(lists.parameters[0].device());
  set_rate(options, numbers, rate);
  options.grad_scale = numbers.add("grad_scale", grad_scale);
  options.found_inf = numbers.add("found_inf", found_inf);
  for (size_t i = 0; i < lists.parameters.size(); ++i) {
    FlatArrays arrays;
    ops::StepTensors tensors{
        .parameter = arrays.add(lists.parameters[i]),
        .gradient = arrays.add(lists.gradients[i], options.grad_scale.has_value())};
    for (const TensorList states : lists.states) tensors.states.push_back(arrays.add(states[i]));
    if (lists.steps) tensors.step = numbers.add("state_steps", (*lists.steps)[i]);
    ops::optimizer_step(stream, optimizer, options, tensors);
    arrays.write_back();
  }
}

template <class Rate, bool kDecoupledDecay>
void adam(TensorList parameters, TensorList gradients, TensorList averages, TensorList squares,
          TensorList largest_squares, TensorList steps, Rate rate, double beta1, double beta2,
          double weight_decay, double eps, bool amsgrad, bool maximize,
          const OptionalTensor& grad_scale, const OptionalTensor& found_inf) {
  StepLists lists{parameters, gradients, {averages, squares}, steps};
  if (amsgrad) lists.states.push_back(largest_squares);
  step("_fused_adam_", ops::Adam{beta1, beta2, eps, kDecoupledDecay}, lists, rate,
       {.weight_decay = weight_decay, .maximize = maximize}, grad_scale, found_inf);
}

template <class Rate>
void sgd(TensorList parameters, TensorList gradients, TensorList buffers, double weight_decay,
         double momentum, Rate rate, double dampening, bool nesterov, bool maximize,
         bool first_step, const OptionalTensor& grad_scale, const OptionalTensor& found_inf) {
  StepLists lists{parameters, gradients};
  if (momentum != 0) lists.states.push_back(buffers);
  step("_fused_sgd_", ops::Sgd{momentum, dampening, nesterov, first_step}, lists, rate,
       {.weight_decay = weight_decay, .maximize = maximize}, grad_scale, found_inf);
}

template <class Rate>
void adagrad(TensorList parameters, TensorList gradients, TensorList sums, TensorList steps,
             Rate rate, double rate_decay, double weight_decay, double eps, bool maximize,
             const OptionalTensor& grad_scale, const OptionalTensor& found_inf) {
  step("_fused_adagrad_", ops::Adagrad{rate_decay, eps}, {parameters, gradients, {sums}, steps},
       rate, {.weight_decay = weight_decay, .maximize = maximize}, grad_scale, found_inf);
}

View single(const char* name, const Tensor& tensor, at::ScalarType type = at::kFloat) {
  TORCH_CHECK(tensor.numel() == 1, name, " must be a 1-element tensor.");
  TORCH_CHECK(tensor.scalar_type() == type, name, " must be ",
              type == at::kFloat ? "a float" : "an int", " tensor.");
  return view_of(tensor);
}

void check_and_unscale(TensorList gradients, Tensor& found_inf, const Tensor& inverse_scale) {
  const View factor = single("inv_scale", inverse_scale);
  const View flag = single("found_inf", found_inf);
  std::vector<FlatArrays> arrays(gradients.size());
  std::vector<View> views;
  for (const Tensor& gradient : gradients) {
    check_real("_amp_foreach_non_finite_check_and_unscale_", gradient);
    TORCH_CHECK(gradient.device() == found_inf.device(), "scaled_grads must be on ",
                found_inf.device());
    runtime::check_reach(view_of(gradient));
    views.push_back(arrays[views.size()].add(gradient));
  }
  ops::unscale(stream_of(found_inf), views, factor, flag);
  for (const FlatArrays& array : arrays) array.write_back();
}

Tensor& update_scale(Tensor& scale, Tensor& good_steps, const Tensor& found_inf, double growth,
                     double backoff, int64_t interval) {
  ops::update_scale(stream_of(scale), single("current_scale", scale),
                    single("growth_tracker", good_steps, at::kInt), single("found_inf", found_inf),
                    growth, backoff, interval);
  return scale;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  // A rate or a step count may be on the CPU, with any shape.
  constexpr Accepts kMixed{.any_device = true};
  add_operator(library, "_fused_adam_", adam<double, false>, kMixed);
  add_operator(library, "_fused_adam_.tensor_lr", adam<const Tensor&, false>, kMixed);
  add_operator(library, "_fused_adamw_", adam<double, true>, kMixed);
  add_operator(library, "_fused_adamw_.tensor_lr", adam<const Tensor&, true>, kMixed);
  add_operator(library, "_fused_sgd_", sgd<double>, kMixed);
  add_operator(library, "_fused_sgd_.tensor_lr", sgd<const Tensor&>, kMixed);
  add_operator(library, "_fused_adagrad_", adagrad<double>, kMixed);
  add_operator(library, "_fused_adagrad_.tensor_lr", adagrad<const Tensor&>, kMixed);
  add_operator(library, "_amp_foreach_non_finite_check_and_unscale_", check_and_unscale);
  add_operator(library, "_amp_update_scale_", update_scale);
}

}  // namespace keel::aten
