// Each c10d operator takes its tensors first: those that it writes, then any that it only reads.
// So one boxed kernel serves them all.
#include "aten/distributed/collectives.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/cat.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <memory>
#include <mutex>
#include <span>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <utility>
#include <vector>

#include "aten/common/errors.h"
#include "aten/common/tensors.h"
#include "aten/device/overriding.h"
#include "aten/device/pinned_memory.h"
#include "runtime/background.h"

namespace keel::aten {
namespace {

using c10::IValue;
using c10::ivalue::Future;

constexpr c10::DispatchKeySet kOnHost(c10::DispatchKey::CPU);

// The tensors that a collective writes, and the host's tensors that stand for them meanwhile.
class Results {
 public:
  void add(Tensor target, Tensor host) {
    targets_.push_back(std::move(target));
    hosts_.push_back(std::move(host));
  }

  // This may run on a thread of Gloo's, whose autograd modes are not the caller's.
  void upload() {
    const std::scoped_lock lock(mutex_);
    const at::AutoDispatchBelowADInplaceOrView unrecorded;
    for (size_t i = 0; i < hosts_.size(); ++i) {
      if (!hosts_[i].is_same(targets_[i])) targets_[i].copy_(hosts_[i]);
    }
    hosts_.clear();
  }

  // On a stream of its own, a collective that is not asynchronous is meant to run beside the
  // others' work, as FSDP's do. That takes one result whose bytes lie as the host's will.
  bool can_be_promised() const {
    if (targets_.size() != 1) return false;
    const Tensor& target = targets_[0];
    return target.is_privateuseone() && target.is_contiguous() && !target.is_conj() &&
           !target.is_neg() &&
           c10::impl::VirtualGuardImpl(c10::kPrivateUse1).getStream(target.device()).id() != 0;
  }

  // Leaves the wait to the first operator that needs the result.
  void promise(c10::intrusive_ptr<c10d::Work> work) const {
    const Tensor& target = targets_[0];
    const auto owner = std::make_shared<c10::Storage>(hosts_[0].storage());
    translated([&] {
      runtime::promise_upload(stream_of(target), memory::Pointer::from_raw(target.const_data_ptr()),
                              {owner, static_cast<const std::byte*>(owner->data())},
                              static_cast<int64_t>(target.nbytes()), [work] {
                                const at::AutoDispatchBelowADInplaceOrView unrecorded;
                                work->wait();
                              });
    });
  }

  const std::vector<Tensor>& targets() const { return targets_; }

 private:
  std::mutex mutex_;
  std::vector<Tensor> targets_;
  std::vector<Tensor> hosts_;
};

// Null for sends and receives, and the few collectives that do their last step in wait().
c10::intrusive_ptr<Future> future_of(c10d::Work& work) {
  try {
    return work.getFuture();
  } catch (const c10::Error&) {
    return nullptr;
  }
}

// Complete once the host's work is, and its results have been uploaded.
class StagedWork final : public c10d::Work {
 public:
  StagedWork(c10::intrusive_ptr<c10d::Work> on_host, std::shared_ptr<Results> results)
      : c10d::Work(-1, on_host->retrieveOpType()),
        on_host_(std::move(on_host)),
        results_(std::move(results)) {
    const auto upload = [results = results_](Future& arrived) {
      if (arrived.hasError()) std::rethrow_exception(arrived.exception_ptr());
      results->upload();
      return IValue(results->targets());
    };
    if (const auto arrived = future_of(*on_host_)) {
      uploaded_ = arrived->then(upload, c10::ListType::ofTensors());
    }
  }

  bool wait(std::chrono::milliseconds timeout) override {
    if (!on_host_->wait(timeout)) return false;
    if (uploaded_) {
      uploaded_->waitAndThrow();
    } else {
      results_->upload();
    }
    return true;
  }

  bool isCompleted() override {
    if (uploaded_) return uploaded_->completed();
    if (!on_host_->isCompleted()) return false;
    if (on_host_->isSuccess()) results_->upload();
    return true;
  }

  c10::intrusive_ptr<Future> getFuture() override {
    if (uploaded_) return uploaded_;
    wait(kNoTimeout);
    auto done = c10::make_intrusive<Future>(c10::ListType::ofTensors());
    done->markCompleted(IValue(results_->targets()));
    return done;
  }

  std::exception_ptr exception() const override {
    return uploaded_ && uploaded_->hasError() ? uploaded_->exception_ptr() : on_host_->exception();
  }
  bool isSuccess() const override { return exception() == nullptr; }
  int sourceRank() const override { return on_host_->sourceRank(); }
  std::vector<Tensor> result() override { return results_->targets(); }
  void abort() override { on_host_->abort(); }

 private:
  c10::intrusive_ptr<c10d::Work> on_host_;
  std::shared_ptr<Results> results_;
  c10::intrusive_ptr<Future> uploaded_;
};

// A tensor, or a list of them at any depth, with each one replaced by `change(tensor)`.
template <class Change>
IValue mapped(const IValue& value, const Change& change) {
  if (value.isTensor()) return change(value.toTensor());
  c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, mapped(list.get(i), change));
  return list;
}

// Gloo reads memory as it lies, so each copy is contiguous, whatever the strides were on this rank.
Tensor on_host(const Tensor& tensor, bool with_values) {
  if (!tensor.is_privateuseone()) return tensor;
  Tensor host = at::detail::empty_generic(tensor.sizes(), pinned_allocator(), kOnHost,
                                          tensor.scalar_type(), at::MemoryFormat::Contiguous);
  return with_values ? host.copy_(tensor) : host;
}

IValue staged(const IValue& work_on_host, const std::shared_ptr<Results>& results,
              bool is_asynchronous = true) {
  auto work = work_on_host.toCustomClass<c10d::Work>();
  if (work && !is_asynchronous && results->can_be_promised()) {
    // As from NCCL, no work tells the caller that the stream sees to the order.
    results->promise(std::exchange(work, {}));
  } else if (work) {
    work = c10::make_intrusive<StagedWork>(std::move(work), results);
  } else {
    results->upload();
  }
  return work;
}

void run_on_host(const c10::OperatorHandle& op, c10::Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView unrecorded;
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  const IValue outputs = std::move(arguments[0]);
  const bool has_inputs = arguments[1].isTensor() || arguments[1].isList();
  const bool writes = op.schema().name().ends_with('_');
  const bool is_barrier = op.schema().name().find("barrier") != std::string::npos;
  const std::optional<int> flag = op.schema().argumentIndexWithName("async_op");
  const bool is_asynchronous = !flag || arguments[*flag].toBool();

  const auto results = std::make_shared<Results>();
  arguments[0] = mapped(outputs, [&](const Tensor& tensor) {
    Tensor host = on_host(tensor, !has_inputs && !is_barrier);
    if (writes && !is_barrier) results->add(tensor, host);
    return host;
  });
  if (has_inputs) {
    arguments[1] = mapped(arguments[1], [](const Tensor& input) { return on_host(input, true); });
  }
  op.redispatchBoxed(kOnHost, stack);

  const std::span returns = std::span(*stack).last(op.schema().returns().size());
  if (returns.size() == 2) returns.front() = outputs;
  if (!returns.empty()) returns.back() = staged(returns.back(), results, is_asynchronous);
}

// The tensors one after another on the host, and how many elements each has.
std::pair<Tensor, std::vector<int64_t>> joined(const std::vector<Tensor>& parts, bool with_values) {
  std::vector<Tensor> flat;
  std::vector<int64_t> counts;
  for (const Tensor& part : parts) {
    TORCH_CHECK_VALUE(part.dtype() == parts[0].dtype(), "all_to_all needs tensors of one dtype");
    flat.push_back(on_host(part, with_values).flatten());
    counts.push_back(part.numel());
  }
  return {at::cat(flat), counts};
}

// Gloo has all_to_all only in the form that takes one tensor.
void exchange_lists(const c10::OperatorHandle& op, c10::Stack* stack) {
  const at::AutoDispatchBelowADInplaceOrView unrecorded;
  c10::Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  const std::vector<Tensor> outputs = arguments[0].toTensorVector();
  const auto [received, received_counts] = joined(outputs, false);
  const auto [sent, sent_counts] = joined(arguments[1].toTensorVector(), true);
  const auto results = std::make_shared<Results>();
  const std::vector<Tensor> parts = received.split_with_sizes(received_counts);
  for (size_t i = 0; i < parts.size(); ++i) {
    results->add(outputs[i], parts[i].view(outputs[i].sizes()));
  }
  arguments[0] = received;
  arguments[1] = sent;
  arguments.insert(arguments.begin() + 3, {IValue(received_counts), IValue(sent_counts)});
  c10::Dispatcher::singleton()
      .findSchemaOrThrow("c10d::alltoall_base_", "")
      .redispatchBoxed(kOnHost, &arguments);
  torch::jit::push(*stack, outputs, staged(arguments.back(), results));
}

torch::Library* register_kernels() {
  auto* library = new torch::Library(torch::Library::IMPL, "c10d", c10::DispatchKey::PrivateUse1,
                                     __FILE__, __LINE__);
  const Overriding overriding;
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with("c10d::")) continue;
    const auto op = dispatcher.findSchema(name);
    const bool is_collective = op && op->schema().argumentIndexWithName("process_group");
    if (!is_collective) continue;
    library->impl(c10::toString(name).c_str(),
                  name.name == "c10d::alltoall_"
                      ? torch::CppFunction::makeFromBoxedFunction<&exchange_lists>()
                      : torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
  }
  return library;
}

}  // namespace

void stage_collectives() {
  [[maybe_unused]] static const torch::Library* const kKernels = register_kernels();
}

}  // namespace keel::aten
