// Makes a Transcript of one call that runs as usual.
#pragma once

#include <ATen/record_function.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "aten/capture/transcript.h"
#include "runtime/capture/recorder.h"

namespace keel::aten {

// It holds no tensor, so the call needs no more memory than it would otherwise. It belongs to the
// thread that made it, and the GIL must be held.
class CaptureSession {
 public:
  // `generators` are those that the call may draw from, beside the default ones.
  CaptureSession(Match& match, std::vector<at::Generator> generators,
                 std::function<std::string()> whereabouts);
  CaptureSession(const CaptureSession&) = delete;
  CaptureSession& operator=(const CaptureSession&) = delete;
  ~CaptureSession() { close(); }

  runtime::Recorder& recorder() { return recorder_.value(); }
  void begin_segment();
  void end_segment();
  // While false, operators on CPU tensors do not make their values matter.
  void watch_host(bool on) { watches_host_ = on; }
  void note_host_read(const at::Tensor& tensor);
  // Makes the number of that step's map the next of those that a replay of the segment is given.
  void vary_number(size_t step) { recorder().vary_number(step, numbers_++); }

  // Which of the guards' tensors this is, and its slot.
  std::optional<std::pair<size_t, uint32_t>> find(const at::Tensor& tensor) const;
  // The node of something that the call has changed, gradients aside. The nodes of `originals`
  // must still reach those very objects.
  using Originals = std::vector<std::pair<size_t, pybind11::object>>;
  std::optional<size_t> changed(pybind11::handle root, const Originals& originals);
  // The node of a tensor whose autograd graph began before the call.
  std::optional<size_t> foreign_graph() const;
  // The node of a tensor that has hooks on its gradient's accumulator.
  std::optional<size_t> hooked_accumulator() const;
  void set_results(const std::vector<at::Tensor>& results);
  // The size of a tensor that the call made and that something other than these still holds.
  std::optional<int64_t> stray_bytes() const;
  std::shared_ptr<Transcript> finish();
  void close() noexcept;

 private:
  using Weak = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  struct Tracked {
    Weak tensor;
    const std::byte* first = nullptr;
    uint32_t version = 0;
    std::optional<size_t> gradient;  // a blueprint
    std::optional<std::string> contents;
    bool read_on_host = false;
  };

  static std::unique_ptr<at::ObserverContext> on_operator(const at::RecordFunction& call);
  at::Tensor tensor_at(size_t index) const { return at::Tensor(tracked_[index].tensor.lock()); }
  Blueprint blueprint_of(const at::Tensor& tensor);
  std::optional<size_t> describe(const at::Tensor& tensor);
  void note_unused_gradients();

  std::shared_ptr<Guards> guards_;
  std::vector<at::Generator> generators_;
  std::optional<runtime::Recorder> recorder_;
  std::optional<at::CallbackHandle> callback_;
  bool watches_host_ = false;
  uint32_t numbers_ = 0;  // of this segment

  std::vector<Tracked> tracked_;  // by the guards' tensors
  std::unordered_map<const c10::TensorImpl*, size_t> index_of_;
  std::unordered_multimap<const void*, size_t> on_host_;  // by storage
  std::unordered_map<const c10::TensorImpl*, std::pair<Weak, size_t>> described_;
  std::vector<runtime::Philox> segment_start_;
  std::shared_ptr<Transcript> transcript_ = std::make_shared<Transcript>();
};

}  // namespace keel::aten
