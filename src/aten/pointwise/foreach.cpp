// The _foreach_ operators: one map for each tensor, which the runtime merges into one dispatch.
// Lists that need promotion, broadcasting or another device go to PyTorch's loop over single calls.
#include <ATen/core/dispatch/Dispatcher.h>

#include "aten/pointwise/arithmetic.h"
#include "aten/pointwise/registration.h"

namespace keel::aten {
namespace {

using at::Scalar;
using at::TensorList;
using Number = const Scalar&;
using Numbers = at::ArrayRef<Scalar>;

// Finishes a call that has its tensors. The number is the operator's one Scalar argument, or 1.
using Finish = std::function<void(MapCall&, const Scalar&)>;

bool is_plain(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_privateuseone()) return false;
  return is_real(tensor.scalar_type()) && tensor.layout() == at::kStrided &&
         tensor.is_non_overlapping_and_dense();
}

// Whether an argument lets self[index] be treated as a flat array.
bool suits(const Tensor& self, size_t index, TensorList list) {
  const Tensor& other = list[index];
  return is_plain(other) && other.dtype() == self.dtype() && other.device() == self.device() &&
         other.sizes() == self.sizes() && other.strides() == self.strides() &&
         (other.is_same(self) || !other.is_alias_of(self));
}
bool suits(const Tensor& self, size_t /*index*/, const Tensor& other) {
  return is_plain(other) && other.dim() == 0 && other.device() == self.device() &&
         (self.dim() != 0 || other.dtype() == self.dtype()) && !other.is_alias_of(self);
}
bool suits(const Tensor& /*self*/, size_t /*index*/, Number number) {
  return !number.isComplex() && !number.isBoolean();
}
bool suits(const Tensor& self, size_t index, Numbers numbers) {
  return suits(self, index, numbers[index]);
}
bool suits(const Tensor& /*self*/, size_t /*index*/, bool /*non_blocking*/) { return true; }

template <class Argument>
bool has_length(const Argument& argument, size_t length) {
  if constexpr (std::is_same_v<Argument, TensorList> || std::is_same_v<Argument, Numbers>) {
    return argument.size() == length;
  }
  return true;
}

template <class... Args>
bool is_flat(TensorList self, const Args&... args) {
  if (self.empty() || !(has_length(args, self.size()) && ...)) return false;
  for (size_t index = 0; index < self.size(); ++index) {
    if (!is_plain(self[index]) || !(suits(self[index], index, args) && ...)) return false;
  }
  return true;
}

// The call for one index of the lists.
class Element {
 public:
  Element(const Tensor& output, size_t index)
      : index_(index),
        count_(output.numel()),
        call_(stream_of(output), flat(output, 1), output.scalar_type()) {}

  void add(TensorList list) { call_.input(flat(list[index_], 1)); }
  void add(const Tensor& single) { call_.input(flat(single, 0)); }
  void add(Number number) { number_ = number; }
  void add(Numbers numbers) { number_ = numbers[index_]; }
  void add(bool /*non_blocking*/) {}

  void run(const Finish& finish) { finish(call_, number_); }

 private:
  View flat(const Tensor& tensor, int64_t stride) const {
    return {.data = memory::Pointer::from_raw(tensor.const_data_ptr()),
            .dtype = dtype_of(tensor.scalar_type()),
            .sizes = {count_},
            .strides = {stride}};
  }

  size_t index_;
  int64_t count_;
  MapCall call_;
  Scalar number_ = 1;
};

// PyTorch's loop is a composite kernel, which the CPU's dispatch key leads to for any device.
template <class Result, class... Args>
Result loop_over_single_calls(const std::string& name, Args... args) {
  return detail::find_operator(name).typed<Result(Args...)>().redispatch(
      c10::DispatchKeySet(c10::DispatchKey::CPU), args...);
}

constexpr Accepts kAnything{.any_dtype = true, .any_device = true};

enum class Self : bool { Overwritten, Read };

template <class... Args>
void add_in_place(torch::Library& library, const std::string& name, const Finish& finish,
                  Self use = Self::Read) {
  const auto kernel = [name, finish, use](TensorList self, Args... args) {
    if (!is_flat(self, args...)) {
      return loop_over_single_calls<void, TensorList, Args...>(name, self, args...);
    }
    for (size_t index = 0; index < self.size(); ++index) {
      // Autograd leaves this to the kernels of foreach operators.
      self[index].unsafeGetTensorImpl()->bump_version();
      Element element(self[index], index);
      if (use == Self::Read) element.add(self);
      (element.add(args), ...);
      element.run(finish);
    }
  };
  add_operator(library, name.c_str(), kernel, kAnything);
}

template <class... Args>
void add_functional(torch::Library& library, const std::string& name, const Finish& finish) {
  const auto kernel = [name, finish](TensorList self, Args... args) {
    using Results = std::vector<Tensor>;
    if (!is_flat(self, args...)) {
      return loop_over_single_calls<Results, TensorList, Args...>(name, self, args...);
    }
    Results results;
    results.reserve(self.size());
    for (const Tensor& tensor : self) {
      Outputs outputs;
      outputs.announce(0, tensor.sizes(), tensor.strides(), tensor.options(), true);
      Element element(outputs[0], results.size());
      element.add(self);
      (element.add(args), ...);
      element.run(finish);
      results.push_back(outputs.take(0));
    }
    return results;
  };
  add_operator(library, name.c_str(), kernel, kAnything);
}

// `overload` is empty or starts with a dot.
template <class... Args>
void add_foreach(torch::Library& library, const std::string& op, const char* overload,
                 const Finish& finish) {
  add_functional<Args...>(library, "_foreach_" + op + overload, finish);
  add_in_place<Args...>(library, "_foreach_" + op + "_" + overload, finish);
}

// The overloads that take one number, or one for each tensor, after `Lists`.
template <class... Lists>
void add_with_numbers(torch::Library& library, const char* op, const Finish& finish) {
  add_foreach<Lists..., Number>(library, op, ".Scalar", finish);
  add_foreach<Lists..., Numbers>(library, op, ".ScalarList", finish);
}

Finish plain(std::string_view name) {
  return [&formula = ops::formula(name)](MapCall& call, Number /*one*/) { call.run(formula); };
}

Finish with_parameter(std::string_view name) {
  return [&formula = ops::formula(name)](MapCall& call, Number number) {
    call.parameter(number).run(formula);
  };
}

Finish with_operand(const Finish& finish) {
  return [finish](MapCall& call, Number number) { finish(call.number(number), 1); };
}

void add_arithmetic(torch::Library& library) {
  for (const auto& [op, run] : {std::pair{"add", &run_add}, {"sub", &run_sub}}) {
    add_with_numbers(library, op, with_operand(run));
    add_foreach<TensorList, Number>(library, op, ".List", run);
  }
  add_foreach<const Tensor&, Number>(library, "add", ".Tensor", run_add);
  for (const auto& [op, run] : {std::pair{"mul", &run_mul}, {"div", &run_div}}) {
    const Finish finish = [run](MapCall& call, Number /*one*/) { run(call); };
    add_with_numbers(library, op, with_operand(finish));
    add_foreach<TensorList>(library, op, ".List", finish);
    add_foreach<const Tensor&>(library, op, ".Tensor", finish);
  }
  add_with_numbers(library, "pow", run_pow);
  add_foreach<TensorList>(library, "pow", ".List", plain("pow"));
  add_with_numbers<TensorList>(library, "lerp", with_parameter("lerp"));
  add_foreach<TensorList, TensorList>(library, "lerp", ".List", plain("lerp"));
  for (const char* op : {"addcmul", "addcdiv"}) {
    add_with_numbers<TensorList, TensorList>(library, op, with_parameter(op));
  }
}

void add_bounds(torch::Library& library) {
  for (const auto& [op, formula] : {std::pair{"maximum", "maximum"},
                                    {"clamp_min", "maximum"},
                                    {"minimum", "minimum"},
                                    {"clamp_max", "minimum"}}) {
    const Finish finish = plain(formula);
    add_with_numbers(library, op, [finish](MapCall& call, Number bound) {
      finish(call.number(checked_cast(bound, call.compute())), 1);
    });
    add_foreach<TensorList>(library, op, ".List", finish);
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  add_arithmetic(library);
  add_bounds(library);
  for (const char* op :
       {"abs", "ceil", "floor", "frac", "neg", "reciprocal", "round", "sign", "trunc"}) {
    add_foreach(library, op, "", plain(op));
  }
  for (const codegen::Formula& function : ops::real_functions()) {
    if (function.arity == 1 && has_operator(std::string("_foreach_") + function.name)) {
      add_foreach(library, function.name, "", plain(function.name));
    }
  }
  add_in_place<TensorList, bool>(
      library, "_foreach_copy_", [](MapCall& call, Number /*one*/) { call.run(codegen::kCopy); },
      Self::Overwritten);
  add_in_place(
      library, "_foreach_zero_",
      [](MapCall& call, Number /*one*/) { call.number(0).run(codegen::kCopy); }, Self::Overwritten);
}

}  // namespace keel::aten
