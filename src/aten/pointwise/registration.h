// Registers pointwise operators. Most share their argument checks with many others, so one meta
// class here serves a whole list, and also the operators for which PyTorch has none.
#pragma once

#include <string>
#include <string_view>

#include "aten/common/structured.h"
#include "aten/common/tensors.h"
#include "aten/pointwise/iterate.h"
#include "ops/pointwise/table.h"

namespace keel::aten {

// `Rest` are further arguments, which have no say in the result's type or shape.
template <class... Rest>
struct Unary : at::TensorIteratorBase {
  void meta(const Tensor& self, Rest... /*rest*/) {
    build_borrowing_unary_op(maybe_get_output(), self);
  }
};

template <class... Rest>
struct Binary : at::TensorIteratorBase {
  void meta(const Tensor& self, const Tensor& other, Rest... /*rest*/) {
    build_borrowing_binary_op(maybe_get_output(), self, other);
  }
};

// These two promote integers to the default floating-point type.
template <class... Rest>
struct UnaryReal : at::TensorIteratorBase {
  void meta(const Tensor& self, Rest... /*rest*/) {
    build_borrowing_unary_float_op(maybe_get_output(), self);
  }
};

struct BinaryReal : at::TensorIteratorBase {
  void meta(const Tensor& self, const Tensor& other) {
    build_borrowing_binary_float_op(maybe_get_output(), self, other);
  }
};

// The kernel that runs one formula on the iterator's inputs and then the Scalar arguments.
class Apply {
 public:
  enum class Bools : bool { Refused, Allowed };

  explicit Apply(std::string_view name, Bools bools = Bools::Allowed)
      : formula_(&ops::formula(name)), bools_(bools) {}

  template <class... Args>
  void operator()(at::TensorIteratorBase& iterator, const Args&... args) const {
    MapCall call(iterator);
    if (bools_ == Bools::Refused && call.compute() == at::kBool) {
      refuse_type(formula_->name, at::kBool);
    }
    (add(call, args), ...);
    call.run(*formula_);
  }

 private:
  static void add(MapCall& call, const at::Scalar& value) { call.parameter(value); }
  template <class Other>
  static void add(MapCall& /*call*/, const Other& /*unused*/) {}

  const codegen::Formula* formula_;
  Bools bools_;
};

// The forms of an operator that this version of PyTorch has.
class FormNames {
 public:
  // From "eq.Tensor" come "eq_.Tensor" and "eq.Tensor_out"; from "sin" come "sin_", and "sin.out"
  // or "sin.grad_input". `out` names an out= overload that follows neither pattern.
  explicit FormNames(std::string_view functional, const char* out = nullptr);

  Forms forms() const;

 private:
  std::string functional_;
  std::string in_place_;
  std::string out_;
};

// The formula decides which types have a kernel.
inline constexpr Accepts kAsTheFormula{.any_dtype = true};

template <class Meta, class Kernel>
void add_pointwise_forms(torch::Library& library, const Forms& forms, Kernel kernel) {
  add_structured<Meta>(library, forms, std::move(kernel), kAsTheFormula);
}

template <class Meta, class Kernel>
void add_pointwise(torch::Library& library, std::string_view name, Kernel kernel,
                   const char* out = nullptr) {
  add_pointwise_forms<Meta>(library, FormNames(name, out).forms(), std::move(kernel));
}

// Registers operators that each run the formula of their own name.
template <class Meta>
void add_formulas(torch::Library& library, std::initializer_list<std::string_view> names,
                  Apply::Bools bools = Apply::Bools::Allowed) {
  for (const std::string_view name : names) {
    add_pointwise<Meta>(library, name, Apply(name.substr(0, name.find('.')), bools));
  }
}

bool has_operator(const std::string& name);

}  // namespace keel::aten
