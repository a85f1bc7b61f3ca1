#include "runtime/scratch.h"

#include <utility>

#include "runtime/stream.h"

namespace keel::runtime {

Scratch::Scratch(Stream& stream, DType dtype, const Dims& sizes)
    : stream_(&stream), view_(View::contiguous({}, dtype, sizes)) {
  view_.data = stream.allocate(view_.numel() * size_of(dtype));
}

Scratch::Scratch(Scratch&& other) noexcept : stream_(other.stream_), view_(other.view_) {
  other.view_.data = {};
}

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  std::swap(stream_, other.stream_);
  std::swap(view_, other.view_);
  return *this;
}

Scratch::~Scratch() { stream_->release(view_.data); }

}  // namespace keel::runtime
