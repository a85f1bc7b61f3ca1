// The plan of a kernel that holds whole rows in registers, and so reads them only once. Its shader
// side is rows.glsl.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "gpu/capabilities.h"
#include "runtime/stream.h"

namespace keel::ops {

class Rows {
 public:
  // `count` dense rows of `length` elements. The kernel holds `arrays` values for each element.
  // Gives nothing if a row does not fit in a workgroup's registers.
  static std::optional<Rows> plan(const gpu::Capabilities& capabilities, int64_t count,
                                  int64_t length, int64_t arrays);
  // For a kernel that goes along rows of any length, PACKS packs a thread at a time.
  static Rows streamed(const gpu::Capabilities& capabilities, const View& matrix);

  // `packed` are the views that the shader reads or writes in packs.
  codegen::Variant variant(const char* shader,
                           std::initializer_list<std::optional<View>> packed) const;
  // For a shader that uses INPUT_ROW and OUTPUT_ROW on the first and the last of `packed`.
  void offer_fusion(runtime::Launch& launch,
                    std::initializer_list<std::optional<View>> packed) const;
  // Appends `rows`, the last argument, and records the kernel.
  void dispatch(runtime::Launch& launch) const;

 private:
  bool has_vectors(std::initializer_list<std::optional<View>> packed) const;

  int64_t count_ = 0;
  int64_t length_ = 0;
  int64_t width_ = 1;  // threads in a row
  int64_t packs_ = 1;  // packs of four elements in a thread
  int64_t workgroup_size_ = 0;
};

}  // namespace keel::ops
