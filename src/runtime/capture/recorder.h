// Makes a Recording of what one thread puts on the tape.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/capture/recording.h"
#include "runtime/listener.h"

namespace keel::runtime {

class Recorder final : public Listener {
 public:
  enum class Mode : uint8_t {
    Run,  // the work runs as usual, and may only use the inputs that were added
    // None of it runs. Each block that it finds becomes an input, which the caller must release.
    Withhold,
  };
  // A range of one block, or of the host's memory, that a replay may find somewhere else.
  struct Input {
    const std::byte* start = nullptr;
    int64_t bytes = 0;
    bool on_host = false;
  };
  struct Place {
    uint32_t slot = 0;
    int64_t offset = 0;
  };
  // A map, with its output's slot first.
  struct MapSummary {
    size_t step = 0;
    std::string formula;
    std::vector<uint32_t> slots;
    std::optional<float> number;
  };

  // Records this thread until it is destroyed. `whereabouts` says what the thread is running.
  Recorder(Mode mode, std::vector<const void*> generators,
           std::function<std::string()> whereabouts);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // This thread's recorder, if it is inside a segment and has not refused.
  static Recorder* active();
  static void refuse_active(const char* reason);

  void allocated(Stream& stream, memory::Pointer block, int64_t bytes) override;
  void ran_out_of_memory() override;
  void released(memory::Pointer block) noexcept override { live_.erase(block.raw()); }
  void will_upload(const std::byte* source) override { upload_source_ = source; }
  bool recorded(Stream& stream, const Entry& entry) override;
  void left_the_tape(const char* what, bool waits) override;
  void will_draw(const void* generator) { drawn_from_ = generator; }

  // Returns its index. Those that are added first have their index as their slot.
  uint32_t add_input(const Input& input);
  const std::vector<Input>& inputs() const { return inputs_; }
  bool has_uploaded(uint32_t input) const { return is_uploaded_[input]; }
  // Makes an input of each block that the work has created and that is still alive.
  void hold_survivors();

  // What happens between segments is not recorded.
  void begin_segment(std::vector<Philox> generators);
  void end_segment();

  // The maps from step `first` on.
  std::vector<MapSummary> maps_since(size_t first) const;
  // Makes a map's number the `index`-th of those that a replay of the segment is given.
  void vary_number(size_t step, uint32_t index);
  // Where the range is. A block that was created is then left for the replay's caller to take.
  std::optional<Place> keep(memory::Pointer start, int64_t bytes);
  // The size of a created block that is still alive, but not among the slots.
  std::optional<int64_t> stray_bytes(std::span<const uint32_t> slots) const;

  size_t size() const { return recording_.size(); }
  bool has_drawn_from(size_t generator) const { return has_drawn_[generator]; }
  // The first reason stands.
  void refuse(const std::string& reason);
  const std::optional<std::string>& refusal() const { return refusal_; }
  Recording finish();

 private:
  struct Known {
    int64_t bytes = 0;
    // A created block gets one when it is first mentioned.
    std::optional<uint32_t> slot;
  };

  bool is_active() const { return in_segment_ && !refusal_; }
  std::optional<Place> locate(memory::Pointer start, int64_t bytes);
  void hold(const void* start, int64_t bytes, Known& known);
  void add_step(Stream& stream, const Entry& entry);
  void describe_draw(Recording::Step& step, Dispatch& dispatch);
  void describe_upload(Recording::Step& step, Upload& upload);

  Mode mode_;
  std::vector<Input> inputs_;
  std::vector<bool> is_uploaded_;  // by input
  std::vector<const void*> generators_;
  std::function<std::string()> whereabouts_;

  Recording recording_;
  std::unordered_map<const void*, Known> live_;  // by the block's start
  std::unordered_map<uint64_t, uint64_t> families_;
  std::vector<Philox> segment_generators_;
  std::vector<bool> has_drawn_;
  const std::byte* upload_source_ = nullptr;
  const void* drawn_from_ = nullptr;
  bool in_segment_ = false;
  std::optional<std::string> refusal_;
};

}  // namespace keel::runtime
