// Turns placed entries into commands, with barriers only where their addresses demand one.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "codegen/pipelines.h"
#include "runtime/submit/hazards.h"
#include "runtime/submit/submitter.h"

namespace keel::runtime {

class Encoder {
 public:
  Encoder(const gpu::Capabilities& device, codegen::Pipelines& pipelines, Submitter& submitter,
          Failures& failures, bool checks_access)
      : device_(device),
        pipelines_(pipelines),
        submitter_(submitter),
        failures_(failures),
        checks_access_(checks_access) {}

  // `locations` has one for each of the entry's accesses. The entry must live until flush().
  void add(const Entry& entry, std::span<const gpu::Location> locations);
  void add_poison(gpu::Location location, int64_t bytes);
  // Records all that was added, followed by a barrier.
  void flush();

 private:
  struct Step {
    const Entry* entry;  // null for poison
    uint32_t level;
    uint32_t first_location;
    int64_t poison_bytes = 0;
    uint64_t merge_key = 0;  // steps of a level that share a non-zero one can be one dispatch
  };
  using Steps = std::span<const Step>;

  void order();
  // The leading steps that become one dispatch, or just the first.
  Steps take_run(Steps steps) const;
  codegen::Pipelines::Request request_of(Steps run) const;
  void encode(Steps run);
  void encode_dispatch(Steps run);
  // For a run whose kernel does not compile. Call it while that error is being handled.
  void skip(Steps run, const Error& error);
  void write_arguments(const Step& step, std::byte* target);
  std::span<const gpu::Location> locations_of(const Step& step) const;

  const gpu::Capabilities& device_;
  codegen::Pipelines& pipelines_;
  Submitter& submitter_;
  Failures& failures_;
  bool checks_access_;
  Hazards hazards_;
  std::vector<Step> steps_;
  std::vector<gpu::Location> locations_;
  std::vector<AddressRange> ranges_;
  std::minstd_rand shuffler_;  // never seeded, so that a failure repeats
};

}  // namespace keel::runtime
