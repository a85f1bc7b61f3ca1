// PyTorch's own cpu_fallback accepts mixed devices, loses unmarked updates and ignores generators.
#include "aten/common/fallback.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "aten/common/arguments.h"
#include "aten/common/errors.h"
#include "aten/composed/compositions.h"
#include "aten/device/fallback_log.h"
#include "aten/device/generator.h"
#include "aten/device/guard.h"
#include "support/os/system.h"
#include "support/overrides.h"
#include "support/settings.h"

namespace keel::aten {
namespace {

using at::Tensor;
using c10::IValue;

std::atomic<int64_t> fallback_count = 0;
thread_local std::string next_reason;

bool is_first_fallback(const std::string& op) {
  static std::mutex mutex;
  static std::unordered_set<std::string> seen;
  const std::scoped_lock lock(mutex);
  return seen.insert(op).second;
}

// `value`, with `function` applied to each defined tensor that it is or holds.
template <class Function>
IValue map_tensors(const IValue& value, const Function& function) {
  if (value.isTensor()) return value.toTensor().defined() ? function(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList mapped(value.toList().elementType());
  for (const IValue& item : value.toListRef()) mapped.push_back(map_tensors(item, function));
  return mapped;
}

bool is_marked_written(const c10::Argument& argument) {
  const c10::AliasInfo* alias = argument.alias_info();
  return alias != nullptr && (alias->isWrite() || std::ranges::any_of(alias->containedTypes(),
                                                                      &c10::AliasInfo::isWrite));
}

// The schemas of batch normalisation do not say that it updates its statistics.
bool is_written(const c10::Argument& argument) {
  return is_marked_written(argument) || argument.name() == "running_mean" ||
         argument.name() == "running_var";
}

// Indices and sequence lengths may be on the CPU beside CUDA tensors too.
bool may_be_on_cpu(const c10::Argument& argument, const IValue& value) {
  return (value.isOptionalTensorList() && argument.name() == "indices") ||
         argument.name().ends_with("_lengths") || argument.name() == "batch_sizes" ||
         argument.name() == "scalars";
}

bool is_dense(const Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested();
}

// Where the CPU has its kernel for tensors of these layouts.
c10::DispatchKeySet cpu_keys_for(torch::jit::Stack& stack, size_t count) {
  using c10::DispatchKey;
  c10::DispatchKeySet keys(DispatchKey::CPU);
  for (const IValue& value : torch::jit::last(stack, count)) {
    map_tensors(value, [&](const Tensor& tensor) {
      if (tensor.is_nested()) {
        keys = keys.add(DispatchKey::NestedTensorCPU);
      } else if (!is_dense(tensor)) {
        keys = keys.add(tensor.is_sparse() ? DispatchKey::SparseCPU : DispatchKey::SparseCsrCPU);
      }
      return tensor;
    });
  }
  return keys;
}

// The CPU stand-ins for one call's device tensors.
class Mirror {
 public:
  void add(const Tensor& tensor, bool written, bool is_out) {
    if (!tensor.is_privateuseone()) return;
    const auto [pair, is_new] = pairs_.try_emplace(tensor.unsafeGetTensorImpl());
    pair->second.device = tensor;
    pair->second.written |= written;
    pair->second.is_out |= is_out;
    if (!is_dense(tensor)) return;
    Shared& shared = storages_[tensor.storage().unsafeGetStorageImpl()];
    shared.tensors += is_new ? 1 : 0;
    shared.written |= written;
  }

  // The results are taken to be no larger than the operands.
  void check_room(const std::string& op, const std::string& reason) const {
    int64_t bytes = 0;
    for (const auto& [key, pair] : pairs_) {
      if (is_dense(pair.device))
        bytes += std::min<int64_t>(pair.device.nbytes(), pair.device.storage().nbytes());
    }
    if (bytes < kGiB) return;
    const int64_t available = overridable("host.available_bytes", available_host_bytes());
    TORCH_CHECK_WITH(OutOfMemoryError, 2 * bytes <= available, "keel: ", op,
                     " would have to run on the CPU (",
                     reason.empty() ? "it has no kernel" : reason, "), but its tensors take ",
                     format_size(bytes), " and the host has only ", format_size(available),
                     " free. Apply it to parts, as from Tensor.split().");
  }

  Tensor on_host(const Tensor& tensor) {
    if (!tensor.is_privateuseone()) return tensor;
    Pair& pair = pairs_.at(tensor.unsafeGetTensorImpl());
    if (!pair.host.defined()) {
      pair.host = download(tensor, pair.is_out);
      // Some kernels make what the backward pass needs only if an input asks for it.
      if (tensor.requires_grad() && !pair.written) pair.host.set_requires_grad(true);
    }
    return pair.host;
  }

  void write_back() const {
    for (const auto& [key, pair] : pairs_) {
      if (!pair.written) continue;
      if (!is_dense(pair.device)) {
        const Tensor moved = pair.host.to(pair.device.device());
        if (pair.device.is_sparse()) {
          pair.device.sparse_resize_and_clear_(moved.sizes(), moved.sparse_dim(),
                                               moved.dense_dim());
        } else if (!moved.is_nested()) {
          pair.device.resize_as_sparse_(moved);
        }
        pair.device.copy_(moved);
        continue;
      }
      if (pair.device.sizes() != pair.host.sizes()) {
        pair.device.resize_(pair.host.sizes());
        if (pair.host.is_non_overlapping_and_dense()) {
          pair.device.as_strided_(pair.host.sizes(), pair.host.strides());
        }
      }
      pair.device.copy_(pair.host);
    }
  }

 private:
  struct Pair {
    Tensor device;
    Tensor host;
    bool written = false;
    bool is_out = false;
  };
  struct Shared {
    int tensors = 0;
    bool written = false;
    Tensor bytes;
  };

  // Where a write may overlap another operand, the CPU gets the same overlap, and so can refuse it.
  Tensor download(const Tensor& tensor, bool is_out) {
    if (!is_dense(tensor)) return tensor.cpu();
    Shared& shared = storages_.at(tensor.storage().unsafeGetStorageImpl());
    const bool overlaps =
        shared.tensors > 1 || at::has_internal_overlap(tensor) == at::MemOverlap::Yes;
    if (!shared.written || !overlaps) {
      // Some CPU kernels take any `out` to be contiguous, and would write outside another.
      Tensor host = is_out ? tensor.cpu().contiguous() : tensor.cpu();
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
        host.unsafeGetTensorImpl()->set_wrapped_number(true);
      }
      return host;
    }
    if (!shared.bytes.defined()) {
      shared.bytes = at::empty({0}, tensor.options().dtype(at::kByte)).set_(tensor.storage()).cpu();
    }
    Tensor host = at::empty({0}, tensor.dtype());
    host.set_(shared.bytes.storage(), tensor.storage_offset(), tensor.sizes(), tensor.strides());
    host._set_conj(tensor.is_conj());
    host._set_neg(tensor.is_neg());
    return host;
  }

  std::unordered_map<const c10::TensorImpl*, Pair> pairs_;
  std::unordered_map<const c10::StorageImpl*, Shared> storages_;
};

// Makes an operator that takes no generator, such as dropout, draw from the device's state.
class BorrowedCpuGenerator {
 public:
  explicit BorrowedCpuGenerator(const at::Generator& source) : saved_(swap(source.get_state())) {}
  BorrowedCpuGenerator(const BorrowedCpuGenerator&) = delete;
  BorrowedCpuGenerator& operator=(const BorrowedCpuGenerator&) = delete;
  ~BorrowedCpuGenerator() { swap(saved_); }

 private:
  static Tensor swap(const Tensor& state) {
    at::Generator cpu = at::detail::getDefaultCPUGenerator();
    const std::scoped_lock lock(cpu.mutex());
    Tensor previous = cpu.get_state();
    cpu.set_state(state);
    return previous;
  }

  Tensor saved_;
};

bool is_generator(const c10::Argument& argument) {
  return argument.type()->isSubtypeOf(*c10::OptionalType::create(c10::GeneratorType::get())) &&
         argument.type()->kind() != c10::TypeKind::NoneType;
}

// One operator call, moved to the CPU and back.
class HostCall {
 public:
  HostCall(const c10::OperatorHandle& op, const std::string& name, std::vector<IValue> arguments)
      : op_(&op), arguments_(std::move(arguments)) {
    ArgumentScan scan;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const c10::Argument& declared = op.schema().arguments()[i];
      const IValue& value = arguments_[i];
      if (value.isDevice() && value.toDevice().is_privateuseone()) device_ = value.toDevice();
      map_tensors(value, [&](const Tensor& tensor) {
        if (!tensor.is_cpu() || !may_be_on_cpu(declared, value)) scan.add(tensor);
        mirror_.add(tensor, is_written(declared), declared.is_out());
        return tensor;
      });
    }
    scan.check_same_device(name.c_str());
    if (!device_.has_index() && scan.device()) device_ = *scan.device();
  }

  const Mirror& mirror() const { return mirror_; }

  void run(torch::jit::Stack& stack) {
    torch::jit::Stack host = host_arguments();
    {
      std::optional<BorrowedCpuGenerator> borrowed;
      if (draws_without_generator()) borrowed.emplace(host_generator(std::nullopt, device_));
      op_->redispatchBoxed(cpu_keys_for(host, host.size()), &host);
    }
    mirror_.write_back();
    for (size_t i = 0; i < host.size(); ++i) {
      stack.push_back(device_result(op_->schema().returns()[i], host[i]));
    }
  }

 private:
  torch::jit::Stack host_arguments() {
    torch::jit::Stack host;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const IValue& value = arguments_[i];
      if (is_generator(op_->schema().arguments()[i])) {
        host.emplace_back(host_generator(value.toOptional<at::Generator>(), device_));
      } else if (value.isDevice() && value.toDevice().is_privateuseone()) {
        host.emplace_back(at::Device(at::kCPU));
      } else {
        host.push_back(map_tensors(value, [&](const Tensor& t) { return mirror_.on_host(t); }));
      }
    }
    return host;
  }

  bool draws_without_generator() const {
    return op_->hasTag(at::Tag::nondeterministic_seeded) && !settings().cpu_rng &&
           std::ranges::none_of(op_->schema().arguments(), is_generator);
  }

  IValue device_result(const c10::Argument& declared, const IValue& value) const {
    if (const c10::AliasInfo* alias = declared.alias_info()) {
      for (size_t i = 0; i < arguments_.size(); ++i) {
        const c10::AliasInfo* candidate = op_->schema().arguments()[i].alias_info();
        if (candidate != nullptr && *candidate == *alias) return arguments_[i];
      }
    }
    return map_tensors(value, [&](const Tensor& tensor) { return tensor.to(device_); });
  }

  const c10::OperatorHandle* op_;
  std::vector<IValue> arguments_;
  at::Device device_ = at::kPrivateUse1;
  Mirror mirror_;
};

void check_can_fall_back(const c10::OperatorHandle& op, const std::string& name,
                         const std::string& reason, c10::DispatchKey cpu_key) {
  const bool is_view = std::ranges::any_of(op.schema().returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !is_marked_written(result);
  });
  TORCH_CHECK_NOT_IMPLEMENTED(!is_view && op.hasComputedKernelForDispatchKey(cpu_key),
                              "keel: ", name, " has no kernel", reason.empty() ? "" : " here (",
                              reason, reason.empty() ? "" : ")", ", and cannot run on the CPU");
}

void use_the_cpu(torch::Library& library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back_to_cpu>());
}
TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { use_the_cpu(library); }
TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) { use_the_cpu(library); }
TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) { use_the_cpu(library); }
TORCH_LIBRARY_IMPL(_, NestedTensorPrivateUse1, library) { use_the_cpu(library); }

void refuse_quantized(const c10::OperatorHandle& /*op*/, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(false,
                              "keel: quantized tensors cannot be on this device. Keep them on the "
                              "CPU, or call dequantize() before moving them.");
}
TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&refuse_quantized>());
}

}  // namespace

void log_fallback(const std::string& op, const std::string& reason) {
  const std::string why = reason.empty() ? "it has no kernel" : reason;
  TORCH_CHECK_NOT_IMPLEMENTED(!translated(settings).fallback_is_error, "keel: ", op,
                              " would run on the CPU (", why, "), and KEEL_FALLBACK=error is set");
  ++fallback_count;
  if (is_first_fallback(op)) {
    TORCH_WARN("keel: ", op, " runs on the CPU (", why,
               "), which is slow. Set KEEL_FALLBACK=error to raise instead.");
  }
}

void fall_back_to_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string reason = std::exchange(next_reason, {});
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const c10::DispatchKey cpu_key =
      cpu_keys_for(*stack, op.schema().arguments().size()).highestPriorityTypeId();
  // Under KEEL_RNG=cpu, drawing on the CPU is what was asked for.
  const bool was_asked_for =
      translated(settings).cpu_rng && std::ranges::any_of(op.schema().arguments(), is_generator);
  if (cpu_key == c10::DispatchKey::CPU && !was_asked_for && run_composition(op, *stack)) return;

  const std::string name = c10::toString(op.operator_name());
  check_can_fall_back(op, name, reason, cpu_key);
  HostCall call(op, name, torch::jit::pop(*stack, op.schema().arguments().size()));
  call.mirror().check_room(name, reason);
  if (!was_asked_for) log_fallback(name, reason);
  call.run(*stack);
}

void set_fallback_reason(const char* reason) { next_reason = reason; }

void set_fallback_reason(c10::ScalarType without_kernel) {
  next_reason = std::string("no kernel for ") + c10::toString(without_kernel);
}

int64_t cpu_fallback_count() { return fallback_count; }

}  // namespace keel::aten
