// What a CUDA graph is on Keel: a recording that was withheld from the tape, on fixed tensors.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/record_function.h>
#include <c10/core/Storage.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/capture/recorder.h"

namespace keel::aten {

// It keeps alive all memory that the recording names and does not itself create and free.
class CudaGraph {
 public:
  // Captures this thread until end(). It may draw from `generators` and the default ones.
  CudaGraph(std::vector<at::Generator> generators, std::function<std::string()> whereabouts);
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph();

  // Raises if the work cannot be replayed.
  void end();
  void replay() const;
  int64_t host_bytes() const { return recording_ ? recording_->host_bytes() : 0; }

 private:
  // A CPU tensor's memory, which each replay uploads afresh.
  struct Staged {
    c10::Storage storage;
    uint32_t input = 0;
  };

  static std::unique_ptr<at::ObserverContext> on_operator(const at::RecordFunction& call);
  void stop_capturing() noexcept;

  std::vector<at::Generator> generators_;
  std::vector<runtime::Philox> first_states_;
  std::vector<uint64_t> advances_;
  std::optional<runtime::Recorder> recorder_;
  at::CallbackHandle callback_ = 0;
  std::vector<Staged> staged_;
  std::vector<runtime::Recorder::Input> inputs_;
  std::optional<runtime::Recording> recording_;
};

}  // namespace keel::aten
