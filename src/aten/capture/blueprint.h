// How a replay makes the tensors that the recorded work handed out.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/capture/recorder.h"

namespace keel::aten {

struct Blueprint {
  // It is this one of the tensors that the work was given or, with a slot, a view of its storage.
  std::optional<size_t> given;
  std::optional<uint32_t> slot;
  int64_t offset = 0;  // in bytes, from the slot's start
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  at::ScalarType dtype = at::kFloat;
  c10::DeviceIndex device = 0;

  // It leaves `given` to the caller. The recorder refuses a tensor that no replay could make.
  static Blueprint of(const at::Tensor& tensor, runtime::Recorder& recorder);

  bool operator==(const Blueprint&) const = default;
};

// Whether its elements are just what its storage on a Keel device holds.
bool is_recordable(const at::Tensor& tensor);

// Tensors in one slot share a storage and a version counter, as views do.
class Builder {
 public:
  Builder(const runtime::Recording& recording, runtime::Recording::Replay& replay)
      : recording_(&recording), replay_(&replay) {}

  at::Tensor created(const Blueprint& blueprint);
  // `start` is where the slot starts in this replay.
  static at::Tensor view(const Blueprint& blueprint, const at::Tensor& base,
                         const std::byte* start);

 private:
  const runtime::Recording* recording_;
  runtime::Recording::Replay* replay_;
  std::unordered_map<uint32_t, at::Tensor> first_in_slot_;
};

}  // namespace keel::aten
