// Registers kernels with the checks that PyTorch's generated wrappers make for CUDA.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <functional>
#include <string>
#include <utility>

#include "aten/common/arguments.h"
#include "aten/common/errors.h"
#include "aten/common/fallback.h"

namespace keel::aten {

struct Accepts {
  bool any_dtype = false;   // otherwise float64, complex and the like take the fallback
  bool any_device = false;  // otherwise only 0-dim CPU tensors may join Keel's
};

namespace detail {

c10::OperatorHandle find_operator(const std::string& name);

// One class for each signature rather than each operator, which keeps the build short.
template <class Result, class... Args>
class Operator final {
 public:
  Operator(std::string name, Accepts accepts, std::function<Result(Args...)> kernel)
      : name_(std::move(name)), accepts_(accepts), kernel_(std::move(kernel)) {}

  Result operator()(Args... args) {
    ArgumentScan scan;
    (scan.add(args), ...);
    if (!accepts_.any_device) scan.check_same_device(name_.c_str());
    const c10::OptionalDeviceGuard guard(scan.device());
    if (has_warnings()) emit_warnings();
    try {
      if (accepts_.any_dtype || !scan.rare_type()) return kernel_(args...);
      set_fallback_reason(*scan.rare_type());
    } catch (const Unsupported& reason) {
      set_fallback_reason(reason.what());
    } catch (const Error&) {
      rethrow_for_torch();
    }
    return c10::impl::BoxedKernelWrapper<Result(Args...)>::call(
        c10::BoxedKernel::makeFromFunction<&fall_back_to_cpu>(), find_operator(name_),
        c10::DispatchKeySet(), args...);
  }

 private:
  std::string name_;
  Accepts accepts_;
  std::function<Result(Args...)> kernel_;
};

}  // namespace detail

// Registers `kernel` as `name`: "add.out" for aten::add.out, or a name with its own namespace.
// The signature is that of ATen/ops/NAME_ops.h, with int64_t and IntArrayRef for SymInts.
// Mixed devices raise. A type without arithmetic, or Unsupported, takes the counted fallback.
template <class Result, class... Args>
void add_operator(torch::Library& library, const char* name, std::function<Result(Args...)> kernel,
                  Accepts accepts = {}) {
  library.impl(name, detail::Operator<Result, Args...>(name, accepts, std::move(kernel)));
}

// The same, for a function or a lambda.
template <class Function>
void add_operator(torch::Library& library, const char* name, Function kernel,
                  Accepts accepts = {}) {
  add_operator(library, name, std::function(std::move(kernel)), accepts);
}

}  // namespace keel::aten
