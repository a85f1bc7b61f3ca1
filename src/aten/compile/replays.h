// Replays what a compiled graph put on the tape, in place of calling its operators again.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

namespace keel::aten {

// A graph's work depends only on the layout and aliasing of its inputs, on its numbers and on a few
// settings. So it needs no guards but those, and one recording is enough. A replay appends the same
// entries and frees each input as early, so nothing but the host's time tells the two apart.
class Replays {
 public:
  using Values = std::vector<c10::IValue>;
  using Interpret = c10::function_ref<Values(Values)>;

  // Over all graphs.
  static constexpr int64_t kMaxHostBytes = int64_t{256} << 20;
  static int64_t host_bytes();
  static int64_t count();

  // Inputs that come a second time are recorded, and replayed from then on.
  Values run(Values inputs, Interpret interpret);

 private:
  class Inputs;
  class Recorded;
  struct Case {
    std::vector<int64_t> key;
    std::shared_ptr<const Recorded> recorded;  // null if it cannot be
    uint64_t last_call = 0;
  };

  Case* find(const std::vector<int64_t>& key);
  bool is_worth_recording(const std::vector<int64_t>& key);

  std::mutex mutex_;
  std::vector<Case> cases_;
  std::deque<size_t> seen_once_;  // hashes of keys
  uint64_t calls_ = 0;
};

}  // namespace keel::aten
