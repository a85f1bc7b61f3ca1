// A recording, with what a call does to tensors beside running it; and one replay of that.
#pragma once

#include <ATen/core/Generator.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "aten/capture/blueprint.h"
#include "aten/capture/guards.h"
#include "runtime/capture/recording.h"

namespace keel::aten {

// What the guards found in one call.
struct Match {
  std::shared_ptr<Guards> guards;
  Guards::Objects objects;
  std::vector<const std::byte*> starts;

  // The guards' `index`-th tensor.
  const at::Tensor& tensor(size_t index) const;
};

struct Transcript {
  struct NewGradient {
    size_t tensor = 0;
    std::optional<size_t> blueprint;

    bool operator==(const NewGradient&) const = default;
  };
  struct Segment {
    std::vector<NewGradient> gradients;
    std::vector<std::pair<size_t, uint32_t>> version_bumps;
    std::vector<uint64_t> advances;  // by generator
    size_t numbers = 0;              // how many a replay must be given

    bool operator==(const Segment&) const = default;
  };

  std::optional<std::string> difference(const Transcript& other) const;

  runtime::Recording recording;
  std::vector<std::optional<at::Generator>> generators;  // absent if unused
  std::vector<Blueprint> blueprints;  // of results and gradients, given the guards' tensors
  std::vector<Segment> segments;
  std::vector<size_t> results;
  std::vector<size_t> unused_gradients;  // nodes
  std::vector<size_t> read_on_host;      // tensors
};

// The GIL must be held.
class Playback {
 public:
  Playback(std::shared_ptr<const Transcript> transcript, Match& match);

  // Adds one to each of the guards' CPU tensors, and returns their values.
  std::vector<double> count(const std::vector<size_t>& counters) const;
  void run_segment(const std::vector<double>& numbers);
  std::vector<at::Tensor> results();
  const Match& match() const { return match_; }

 private:
  void rematch();
  const at::Tensor& build(size_t blueprint);

  std::shared_ptr<const Transcript> transcript_;
  Match match_;
  runtime::Recording::Replay replay_;
  Builder builder_;
  size_t segment_ = 0;
  std::vector<at::Tensor> built_;
};

}  // namespace keel::aten
