// The plan behind every reduction kernel. Its shader side is walk.glsl.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

#include "gpu/capabilities.h"
#include "runtime/stream.h"

namespace keel::ops {

// A type as typed.glsl takes it. An absent view gives 0.
uint32_t type_code(const std::optional<View>& view);

// The workgroup size of reductions, softmax and norms.
int64_t reduction_workgroup_size(const gpu::Capabilities& capabilities);

// Threads read packs of four elements along whichever dimension is densest: within a result
// (rows), or across neighbouring results (columns). Where results are too few to fill the device or
// too long to add up accurately, each is split into parts, and a second kernel merges those.
class ReductionWalk {
 public:
  // The first `kept_rank` dimensions of `layout` number the results, in row-major order, and the
  // rest are reduced. Each group must coalesce to two dimensions at most.
  ReductionWalk(runtime::Stream& stream, const View& layout, size_t kept_rank);
  static bool fits(const View& layout, size_t kept_rank);

  int64_t workgroup_size() const { return workgroup_size_; }

  // Says that the shader reads its first input, and writes `output`, through the hooks. That
  // input's address then follows `walk`, and the walk binds it.
  struct Hooks {
    std::optional<View> output;
    bool only_output = true;  // which every thread of a row may then compute
  };

  // `inputs` are the views that the shader reads with LOAD_SITE: they have one type, X, and the
  // layout's strides. `bind` appends the arguments that follow `walk`.
  using Bind = std::function<void(runtime::Launch&)>;
  void launch(const codegen::Variant& variant, std::initializer_list<View> inputs, const Bind& bind,
              const std::optional<Hooks>& hooks = std::nullopt) const;

 private:
  struct Geometry {
    uint32_t slots = 0;
    Divisor inner_slots;
    uint32_t steps = 0;
    Divisor inner_steps;
    std::array<uint32_t, 2> kept_strides{};
    std::array<uint32_t, 2> reduced_strides{};
    uint32_t pack_extent = 0;
    uint32_t width = 1;
    Divisor tiles;
    uint32_t parts = 1;
    uint32_t part_steps = 0;
  };

  int64_t choose_width() const;
  void share_out();
  void merge_parts(codegen::Variant variant, DType dtype, const View& partials, const Bind& bind,
                   const std::optional<Hooks>& hooks) const;

  runtime::Stream* stream_;
  int64_t workgroup_size_;
  int64_t results_ = 0;
  int64_t elements_ = 0;
  bool columns_ = false;
  bool whole_packs_ = false;
  bool dense_rows_ = false;
  Geometry geometry_;
};

}  // namespace keel::ops
