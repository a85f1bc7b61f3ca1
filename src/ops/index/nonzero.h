// Lists the non-zero elements of a tensor in row-major order.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/stream.h"

namespace keel::ops {

class Walk;

class Nonzeros {
 public:
  // Records the counting. `input` must stay alive and unchanged while this object is used.
  Nonzeros(runtime::Stream& stream, const View& input);

  // Waits for the device.
  int64_t count() const;

  // Each of these stops when the output is full, and leaves any further rows alone.
  // `output` is int64, of shape [rows, rank].
  void write_coordinates(const View& output) const;
  // `output` is dense and 32-bit. It gets each element's offset in a tensor with these `strides`.
  void write_offsets(const View& output, const Dims& strides) const;

 private:
  void launch(const Walk& walk, const std::optional<View>& output) const;

  runtime::Stream* stream_;
  View input_;
  int64_t span_;             // elements for each workgroup
  runtime::Scratch counts_;  // one for each workgroup
};

}  // namespace keel::ops
