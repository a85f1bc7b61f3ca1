// Comparisons, logic, bits, and the operators that choose between values.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ScalarOps.h>
#include <ATen/native/TypeProperties.h>
#include <ATen/ops/clamp_max_meta.h>
#include <ATen/ops/clamp_meta.h>
#include <ATen/ops/clamp_min_meta.h>
#include <ATen/ops/eq_meta.h>
#include <ATen/ops/heaviside_meta.h>
#include <ATen/ops/isneginf_meta.h>
#include <ATen/ops/isposinf_meta.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/signbit_meta.h>

#include "aten/pointwise/registration.h"

namespace keel::aten {
namespace {

using at::Scalar;
using codegen::Formula;
using Iterator = at::TensorIteratorBase;

const Formula& kMaximum = ops::formula("maximum");
const Formula& kMinimum = ops::formula("minimum");
const Formula& kClamp = ops::formula("clamp");
const Formula& kWhere = ops::formula("where");
const Formula& kBitwiseNot = ops::formula("bitwise_not");
const Formula& kLogicalNot = ops::formula("logical_not");

// The result is bool unless the caller brings a tensor of another type.
struct UnaryTest : Iterator {
  void meta(const Tensor& self) {
    at::TensorIteratorConfig config;
    config.check_all_same_dtype(false).add_output(maybe_get_output()).add_const_input(self);
    if (!maybe_get_output().defined()) {
      config.declare_static_dtype_and_device(at::kBool, self.device());
    }
    build(config);
  }
};

struct ShiftByNumber : Iterator {
  void meta(const Tensor& self, const Scalar& other) {
    build_binary_op(maybe_get_output(), self, at::native::wrapped_scalar_tensor(other));
  }
};

struct Where : Iterator {
  void meta(const Tensor& condition, const Tensor& self, const Tensor& other) {
    if (condition.scalar_type() == at::kByte) {
      TORCH_WARN_ONCE("where received a uint8 condition tensor. This behavior is deprecated");
    } else {
      TORCH_CHECK(condition.scalar_type() == at::kBool,
                  "where expected condition to be a boolean tensor, but got a tensor with dtype ",
                  condition.scalar_type());
    }
    const at::ScalarType type = at::native::result_type(at::native::update_result_type_state(
        other, at::native::update_result_type_state(self, {})));
    const Tensor& out = maybe_get_output();
    TORCH_CHECK(!out.defined() || out.scalar_type() == type, "Expected out type to be ", type,
                " but got ", out.scalar_type());
    at::TensorIteratorConfig config;
    config.check_all_same_dtype(false).declare_static_dtype(type).add_output(out);
    // An iterator takes one CPU scalar at most, and here there may be three.
    for (const Tensor* input : {&condition, &self, &other}) {
      const auto options = input->options().device(at::kPrivateUse1);
      config.add_owned_const_input(input->is_cpu() ? at::scalar_tensor(input->item(), options)
                                                   : *input);
    }
    build(config);
  }
};

void where(Iterator& iterator, const Tensor& /*condition*/, const Tensor& /*self*/,
           const Tensor& /*other*/) {
  MapCall(iterator, iterator.dtype()).run(kWhere);
}

// The kernel of an operator whose Scalar argument is already one of the iterator's inputs.
auto on_inputs(std::string_view name) {
  return [apply = Apply(name)](Iterator& iterator, const auto&... /*args*/) { apply(iterator); };
}

void bitwise_not(Iterator& iterator, const Tensor& self) {
  MapCall(iterator).run(self.scalar_type() == at::kBool ? kLogicalNot : kBitwiseNot);
}

void add_bound(MapCall& call, const std::optional<Scalar>& bound) {
  if (bound) call.number(checked_cast(*bound, call.compute()));
}

void clamp(Iterator& iterator, const Tensor& /*self*/, const std::optional<Scalar>& min,
           const std::optional<Scalar>& max) {
  MapCall call(iterator);
  add_bound(call, min);
  add_bound(call, max);
  call.run(min && max ? kClamp : min ? kMaximum : kMinimum);
}

void clamp_min(Iterator& iterator, const Tensor& self, const Scalar& min) {
  clamp(iterator, self, min, std::nullopt);
}

void clamp_max(Iterator& iterator, const Tensor& self, const Scalar& max) {
  clamp(iterator, self, std::nullopt, max);
}

void clamp_to_tensors(Iterator& iterator, const Tensor& /*self*/, const std::optional<Tensor>& min,
                      const std::optional<Tensor>& /*max*/) {
  MapCall call(iterator);
  call.run(call.arity() == 3 ? kClamp : min && min->defined() ? kMaximum : kMinimum);
}

// `add_value` appends the value to a call whose output has the given sizes.
template <class AddValue>
Tensor& fill_where(Tensor& self, const Tensor& mask, const AddValue& add_value) {
  TORCH_CHECK(mask.scalar_type() == at::kBool,
              "masked_fill_ only supports boolean masks, but got mask with dtype ", mask.dtype());
  at::assert_no_partial_overlap(self, mask);
  const Tensor on_device = mask.is_cpu() ? mask.to(self.device()) : mask;
  Tensor chosen = *at::expand_inplace(self, on_device, "masked_fill_");
  View target = view_of(self);
  for (size_t dim = 0; dim < target.rank() && self.numel() > 0; ++dim) {
    if (target.strides[dim] != 0 || target.sizes[dim] == 1) continue;
    TORCH_WARN("Use of masked_fill_ on expanded tensors is deprecated. Please clone() the tensor");
    // An element that appears many times is filled if any appearance is chosen.
    target = target.narrow(dim, 0, 1);
    chosen = chosen.any(static_cast<int64_t>(dim), true);
  }
  MapCall call(stream_of(self), target, self.scalar_type());
  call.input(view_of(chosen));
  add_value(call, target.sizes);
  call.input(target).run(kWhere);
  return self;
}

Tensor& masked_fill_number(Tensor& self, const Tensor& mask, const Scalar& value) {
  return fill_where(self, mask, [&](MapCall& call, const Dims& /*sizes*/) {
    call.number(checked_cast(value, call.compute()));
  });
}

Tensor& masked_fill_tensor(Tensor& self, const Tensor& mask, const Tensor& value) {
  TORCH_CHECK(value.dim() == 0,
              "masked_fill_ only supports a 0-dimensional value tensor, but got tensor with ",
              value.dim(), " dimension(s).");
  // Whether a complex value may be stored as a real depends on its imaginary part.
  if (value.is_cpu() || (value.is_complex() && !self.is_complex())) {
    return masked_fill_number(self, mask, value.item());
  }
  const Tensor stable = value.is_alias_of(self) ? value.clone() : value;
  return fill_where(self, mask, [&](MapCall& call, const Dims& sizes) {
    call.input(view_of(stable).expand(sizes));
  });
}

void add_shift(torch::Library& library, const std::string& alias, const std::string& name) {
  add_formulas<Binary<>>(library, {name + ".Tensor"}, Apply::Bools::Refused);
  const std::string plain = "__" + alias + "__";
  const std::string in_place = "__i" + alias + "__";
  add_pointwise_forms<Binary<>>(library,
                                {(plain + ".Tensor").c_str(), (in_place + ".Tensor").c_str()},
                                Apply(name, Apply::Bools::Refused));
  add_pointwise_forms<ShiftByNumber>(
      library, {(plain + ".Scalar").c_str(), (in_place + ".Scalar").c_str()}, on_inputs(name));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  using namespace at::meta;

  for (const std::string name : {"eq", "ne", "lt", "le", "gt", "ge"}) {
    add_formulas<structured_eq_Tensor>(library, {name + ".Tensor"});
    add_pointwise<structured_eq_Scalar>(library, name + ".Scalar", on_inputs(name));
  }
  add_formulas<structured_eq_Tensor>(library, {"logical_and", "logical_or", "logical_xor"});
  add_formulas<UnaryTest>(library, {"logical_not", "isnan", "isinf"});
  add_formulas<structured_isposinf>(library, {"isposinf"});
  add_formulas<structured_isneginf>(library, {"isneginf"});
  add_formulas<structured_signbit>(library, {"signbit"});

  add_pointwise<Unary<>>(library, "bitwise_not", bitwise_not);
  add_formulas<Binary<>>(library,
                         {"bitwise_and.Tensor", "bitwise_or.Tensor", "bitwise_xor.Tensor"});
  add_shift(library, "lshift", "bitwise_left_shift");
  add_shift(library, "rshift", "bitwise_right_shift");

  add_formulas<Binary<>>(library, {"maximum", "minimum", "fmax", "fmin"});
  add_formulas<structured_heaviside>(library, {"heaviside"});
  add_pointwise<structured_clamp>(library, "clamp", clamp);
  add_pointwise<structured_clamp_min>(library, "clamp_min", clamp_min);
  add_pointwise<structured_clamp_max>(library, "clamp_max", clamp_max);
  add_pointwise<structured_clamp_Tensor>(library, "clamp.Tensor", clamp_to_tensors);
  add_pointwise<Binary<>>(library, "clamp_min.Tensor", Apply("maximum"));
  add_pointwise<Binary<>>(library, "clamp_max.Tensor", Apply("minimum"));
  add_pointwise_forms<Where>(library, {"where.self", nullptr, "where.self_out"}, where);
  add_operator(library, "masked_fill_.Scalar", masked_fill_number, kAsTheFormula);
  add_operator(library, "masked_fill_.Tensor", masked_fill_tensor, kAsTheFormula);
}

}  // namespace keel::aten
