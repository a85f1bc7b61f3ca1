// KEEL_CHECK=1: holds a dispatch to the ranges that it declared.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/submit/submitter.h"

namespace keel::runtime {

// The memory around the declared ranges is poison while the dispatch runs, so a stray read shows in
// its result. So are the ranges that it is to replace. Afterwards only the ranges declared as
// written may have changed.
class AccessCheck {
 public:
  explicit AccessCheck(Submitter& submitter) : submitter_(submitter) {}

  void declare(const Entry& entry, std::span<const gpu::Location> locations);
  void before();
  // Undoes the poison and any stray write, and says whether there was none.
  bool after();

 private:
  struct Declared {
    gpu::Location start;
    int64_t bytes;
    bool writes;
    bool replaces;  // every byte, unread
  };
  struct Region {
    gpu::Location start;
    int64_t bytes;
    std::vector<std::byte> original;
    std::vector<std::byte> shown;
  };

  void find_regions();
  std::vector<std::byte> fetch(const Region& region);
  void store(const Region& region, std::vector<std::byte> image);
  // Copies the ranges that are written, or else those that are not replaced, between two images.
  void overlay(const Region& region, bool only_written, const std::vector<std::byte>& from,
               std::vector<std::byte>& to) const;

  Submitter& submitter_;
  std::vector<Declared> declared_;
  std::vector<Region> regions_;
};

}  // namespace keel::runtime
