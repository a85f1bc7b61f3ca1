#include "aten/composed/compositions.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "aten/common/errors.h"
#include "aten/common/registry.h"

namespace keel::aten {
namespace {

struct Composition {
  size_t arity = 0;
  c10::KernelFunction function;
};

// It is complete once the library has loaded.
std::unordered_map<c10::OperatorName, Composition>& compositions() {
  static std::unordered_map<c10::OperatorName, Composition> table;
  return table;
}

bool is_composed(at::ScalarType type) {
  return type == at::kDouble || type == at::kComplexFloat || type == at::kComplexDouble ||
         c10::isBarebonesUnsignedType(type);
}

// A call without such a type came here for another reason, which a composition would meet again.
bool has_composed_type(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::IValue& value = arguments[i];
    if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_privateuseone()) {
      if (is_composed(value.toTensor().scalar_type())) return true;
    } else if (value.isInt() && schema.arguments()[i].name() == "dtype") {
      if (is_composed(value.toScalarType())) return true;
    }
  }
  return false;
}

// Copies the results to the arguments that the overload writes, which then take their places.
void write_results(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments,
                   torch::jit::Stack& results) {
  std::vector<Tensor> targets;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& declared = schema.arguments()[i];
    if (declared.alias_info() == nullptr || !declared.alias_info()->isWrite()) continue;
    const Tensor& result = results.at(targets.size()).toTensor();
    const Tensor& target = targets.emplace_back(arguments[i].toTensor());
    require(target.dtype() == result.dtype(), "an output has another type than the result");
    require(declared.is_out() || target.sizes() == result.sizes(), "the result has another shape");
    for (const c10::IValue& other : arguments) {
      require(!other.isTensor() || !other.toTensor().is_alias_of(target) ||
                  at::get_overlap_status(target, other.toTensor()) != at::MemOverlapStatus::Partial,
              "an output overlaps an input");
    }
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    at::native::resize_output(targets[i], results[i].toTensor().sizes());
    results[i] = targets[i].copy_(results[i].toTensor());
  }
  results.resize(schema.returns().size());
}

}  // namespace

void detail::add_composition(const char* name, size_t arity, const c10::KernelFunction& function) {
  compositions().emplace(find_operator(name).operator_name(), Composition{arity, function});
}

bool run_composition(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const auto found = compositions().find(op.operator_name());
  const c10::FunctionSchema& schema = op.schema();
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, schema.arguments().size());
  if (found == compositions().end() || !has_composed_type(schema, arguments)) return false;

  torch::jit::Stack results(arguments.begin(), arguments.begin() + found->second.arity);
  try {
    found->second.function.callBoxed(op, c10::DispatchKeySet(), &results);
    write_results(schema, arguments, results);
  } catch (const Unsupported&) {
    return false;
  } catch (const Error&) {
    rethrow_for_torch();
  }
  torch::jit::drop(stack, arguments.size());
  std::ranges::move(results, std::back_inserter(stack));
  return true;
}

Tensor as_total(const Tensor& self, std::optional<at::ScalarType> dtype) {
  const bool integral = at::isIntegralType(self.scalar_type(), /*includeBool=*/true);
  return self.to(dtype.value_or(integral ? at::kLong : self.scalar_type()));
}

Tensor on_parts(const Tensor& complex, const std::function<Tensor(const Tensor&)>& function) {
  return at::complex(function(at::real(complex)), function(at::imag(complex)));
}

}  // namespace keel::aten
