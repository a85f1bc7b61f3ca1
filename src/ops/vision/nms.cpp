#include "ops/vision/nms.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace keel::ops {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kChunk = 1024;  // at most 32 words, which one word's bits can list

// The float that an overlap exceeds exactly when it exceeds `threshold`.
float round_down(double threshold) {
  const auto nearest = static_cast<float>(threshold);
  return nearest > threshold ? std::nextafter(nearest, -std::numeric_limits<float>::infinity())
                             : nearest;
}

}  // namespace

int64_t suppress_overlaps(runtime::Stream& stream, const View& boxes, const View& order,
                          double threshold, const View& result) {
  const int64_t count = to_u32(boxes.numel()) / 4;
  const auto kept = stream.scratch(DType::I32, {round_up(count, kChunk) / 32});
  const auto rivals = stream.scratch(DType::I32, {kChunk / 32, kChunk});
  const auto beaten = stream.scratch(DType::I32, {count});
  const auto total = stream.scratch(DType::I32, {1});
  for (const View& view : {kept.view(), beaten.view(), total.view()}) stream.fill_integer(view, 0);

  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    stream
        .launch(codegen::Variant("ops/vision/nms_overlaps.comp", kThreads).define("CHUNK", kChunk))
        .reads(boxes)
        .reads(kept.view())
        .updates(beaten.view())
        .writes(rivals.view())
        .u32(first)
        .u32(size)
        .f32(round_down(threshold))
        .cost(25.0 * static_cast<double>(size * (first + size)))
        .dispatch(ceil_div(first + size, 32) * (kChunk / kThreads));
    stream.launch(codegen::Variant("ops/vision/nms_select.comp", kThreads).define("CHUNK", kChunk))
        .reads(order)
        .reads(beaten.view())
        .reads(rivals.view())
        .updates(kept.view())
        .updates(total.view())
        .updates(result)
        .u32(first)
        .u32(size)
        .cost(static_cast<double>(size * size))
        .dispatch(1);
  }
  int32_t found = 0;
  stream.download(&found, total.view().data, sizeof(found));
  return found;
}

}  // namespace keel::ops
