// Operators whose kernels lack float64, complex numbers or the wide unsigned types, written in
// terms of those that have them. A call takes its composition, if there is one, before the CPU
// fallback.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/boxing/KernelFunction.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <initializer_list>

#include "support/errors.h"

namespace keel::aten {

using at::Tensor;

namespace detail {
void add_composition(const char* name, size_t arity, const c10::KernelFunction& function);
}

// `function` takes the first arguments of each of those overloads, and returns new tensors. An
// overload that writes to arguments gets them copied there. It throws Unsupported for what it
// lacks.
template <class Result, class... Args>
void compose(std::initializer_list<const char*> names, Result (*function)(Args...)) {
  for (const char* name : names) {
    detail::add_composition(name, sizeof...(Args),
                            c10::KernelFunction::makeFromUnboxedRuntimeFunction(function));
  }
}

// Returns false, with the stack as it was, if no composition covers the call.
bool run_composition(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// The complex tensor whose parts are `function` of each part.
Tensor on_parts(const Tensor& complex, const std::function<Tensor(const Tensor&)>& function);

// `self` in the type that PyTorch gives its sum or its product.
Tensor as_total(const Tensor& self, std::optional<at::ScalarType> dtype);

// Throws Unsupported unless `condition` holds. The CPU then gives the result, or the error.
inline void require(bool condition, const char* what) {
  if (!condition) throw Unsupported("{}", what);
}

}  // namespace keel::aten
