// The parts of Capabilities that Keel can do without, should a driver get them wrong.
#pragma once

#include <cstdint>
#include <string>

#include "gpu/capabilities.h"

namespace keel::gpu {

enum class Feature : uint8_t {
  Subgroups,
  ExactArithmetic,  // nothing is contracted or reordered
  SpecialValues,
  Denormals,
  FusedMultiplyAdd,
  Halves,
  Matrices,
  MatrixOperations,
  DispatchOrder,
  Doubles,
};

class Features {
 public:
  explicit Features(uint32_t bits = 0) : bits_(bits) {}

  bool has(Feature feature) const { return (bits_ & bit(feature)) != 0; }
  void add(Feature feature) { bits_ |= bit(feature); }
  void add(Features more) { bits_ |= more.bits_; }
  uint32_t bits() const { return bits_; }
  // For example "subgroups and fp16 conversion".
  std::string names() const;

 private:
  static uint32_t bit(Feature feature) { return 1U << static_cast<uint32_t>(feature); }

  uint32_t bits_;
};

const char* name_of(Feature feature);

Features features_of(const Capabilities& device);

// What needs one of them goes with it.
void hide(Features features, Capabilities& device);

}  // namespace keel::gpu
