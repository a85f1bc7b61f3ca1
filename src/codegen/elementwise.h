// Generates the kernel for one pointwise operator, or for a fused chain of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/formula.h"
#include "codegen/kernel.h"
#include "support/dtype.h"
#include "support/inline_vector.h"

namespace keel::codegen {

// All that distinguishes one such kernel from another. It holds no size, stride or scalar value.
//
// Its `struct Args` is: an address for each tensor; each number, the 64-bit ones first; the count
// of vectors; a Divisor for each dimension but the last; and the strides of each tensor that has
// them, innermost first.
struct Program {
  enum class Walk : uint8_t {
    Dense,     // the offset is the element's index
    Single,    // one element, broadcast
    Packed,    // has strides; a vector's elements are adjacent and aligned
    Repeated,  // has strides; a vector's elements are all the same one
    Strided,
  };
  struct Tensor {
    DType dtype = DType::F32;
    Walk walk = Walk::Strided;
    bool loaded = false;
    int8_t stored = -1;  // the node whose result it gets

    bool has_strides() const { return walk != Walk::Dense && walk != Walk::Single; }
  };
  struct Input {
    enum class From : uint8_t { Tensor, Node, Number, Given };
    From from = From::Number;
    uint8_t index = 0;
  };
  struct Node {
    const Formula* formula = nullptr;
    DType compute = DType::F32;
    DType output = DType::F32;
    InlineVector<Input, kMaxArity> inputs;
  };

  static constexpr size_t kMaxNodes = 32;
  static constexpr size_t kMaxTensors = 48;

  InlineVector<Node, kMaxNodes> nodes;
  InlineVector<Tensor, kMaxTensors> tensors;
  // Inside another kernel: the values that it is handed, and the nodes that it hands on.
  InlineVector<DType, kMaxNodes> given;
  InlineVector<int8_t, kMaxNodes> results;
  uint8_t rank = 1;
  uint8_t lanes = 1;   // elements in a vector: 1 or 4
  uint8_t unroll = 1;  // vectors for each thread
  uint16_t workgroup_size = 256;

  // Equal programs, and only those, have equal keys.
  void append_key(std::string& key) const;
  // Its formulas and its tensors' types.
  std::string label() const;
  Kernel generate() const;
};

// Whether a number of that type takes 64 bits of the arguments.
constexpr bool is_wide(DType dtype) { return size_of(dtype) >= 8 || dtype == DType::U32; }

}  // namespace keel::codegen
