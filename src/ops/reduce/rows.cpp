#include "ops/reduce/rows.h"

#include <algorithm>

#include "ops/reduce/walk.h"
#include "ops/tile/budget.h"
#include "support/overrides.h"

namespace keel::ops {

std::optional<Rows> Rows::plan(const gpu::Capabilities& capabilities, int64_t count, int64_t length,
                               int64_t arrays) {
  const int64_t usual_size = reduction_workgroup_size(capabilities);
  // A workgroup of 1024 leaves each thread 64 registers, enough for one array of eight packs.
  int64_t largest_size = capabilities.software || arrays > 1 ? usual_size : 1024;
  int64_t most_packs = 8;
  if (arrays > 1 && capabilities.registers <= kFewRegisters) {
    most_packs /= 2;
    largest_size *= 2;
  }
  largest_size = std::min<int64_t>(largest_size, capabilities.max_workgroup_size);
  const int64_t packs = ceil_div(length, 4);
  Rows rows;
  rows.count_ = count;
  rows.length_ = length;
  // More packs leave less to merge, but a row needs enough threads to read whole cache lines.
  rows.packs_ = packs <= 8 ? 1 : packs <= 64 ? 4 : most_packs;
  // Rows that leave the device idle take as long as one thread does.
  if (count <= overridable("rows.few", capabilities.software ? 0 : capabilities.compute_units)) {
    rows.packs_ = std::min(rows.packs_, next_power_of_two(ceil_div(packs, usual_size)));
  }
  rows.width_ = next_power_of_two(ceil_div(packs, rows.packs_));
  rows.workgroup_size_ = std::max(rows.width_, usual_size);
  if (rows.width_ > overridable("rows.largest", largest_size)) return std::nullopt;
  return rows;
}

Rows Rows::streamed(const gpu::Capabilities& capabilities, const View& matrix) {
  // With more, so many rows are under way that they leave the cache. With less, threads mostly wait
  // for each other.
  constexpr int64_t kBytesPerThread = 224;
  const int64_t usual_size = reduction_workgroup_size(capabilities);
  const int64_t widest =
      std::min<int64_t>(capabilities.software ? usual_size : 1024, capabilities.max_workgroup_size);
  Rows rows;
  rows.count_ = matrix.sizes[0];
  rows.length_ = matrix.sizes[1];
  rows.packs_ = 4;
  const int64_t threads = ceil_div(rows.length_ * size_of(matrix.dtype), kBytesPerThread);
  rows.width_ = std::min(next_power_of_two(threads), widest);
  rows.workgroup_size_ = std::max(rows.width_, usual_size);
  return rows;
}

bool Rows::has_vectors(std::initializer_list<std::optional<View>> packed) const {
  return length_ % 4 == 0 && std::ranges::all_of(packed, [](const std::optional<View>& view) {
           return !view || view->is_aligned(4 * size_of(view->dtype));
         });
}

codegen::Variant Rows::variant(const char* shader,
                               std::initializer_list<std::optional<View>> packed) const {
  return codegen::Variant(shader, workgroup_size_)
      .define("PACKS", packs_)
      .define("VECTOR", has_vectors(packed));
}

void Rows::offer_fusion(runtime::Launch& launch,
                        std::initializer_list<std::optional<View>> packed) const {
  const int64_t lanes = has_vectors(packed) ? 4 : 1;
  if (const std::optional<View>& input = *packed.begin()) launch.fuses_input(*input, lanes);
  if (const std::optional<View>& output = *std::rbegin(packed)) launch.fuses_output(*output, lanes);
}

void Rows::dispatch(runtime::Launch& launch) const {
  launch.u32(count_).u32(length_).u32(width_);
  launch.cost(16.0 * static_cast<double>(count_ * length_))
      .dispatch(ceil_div(count_, workgroup_size_ / width_));
}

}  // namespace keel::ops
