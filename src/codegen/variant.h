// One compiled form of a shader.
#pragma once

#include <cstdint>
#include <string>

#include "support/dtype.h"
#include "support/inline_vector.h"

namespace keel::codegen {

// A shader, its workgroup size and its #defines. Every string must be a literal or otherwise live
// for ever: variants are compared by address. Sizes and scalar values are never defines.
class Variant {
 public:
  // `shader` is a path below src/, such as "ops/softmax/softmax.comp".
  Variant(const char* shader, int64_t workgroup_size)
      : shader_(shader), workgroup_size_(static_cast<uint32_t>(workgroup_size)) {}

  Variant& define(const char* name, int64_t value) { return add({name, nullptr, value}); }
  // #define name text
  Variant& text(const char* name, const char* text) { return add({name, text, 0}); }
  // #define name f32, for the macros of dtypes.glsl
  Variant& dtype(const char* name, DType dtype) { return text(name, name_of(dtype)); }

  uint32_t workgroup_size() const { return workgroup_size_; }
  uint64_t hash() const;
  // The file's name and the defines, for logs and profiles.
  std::string label() const;
  // The defines and the #include of the shader.
  std::string source() const;

  bool operator==(const Variant&) const = default;

 private:
  struct Define {
    const char* name;
    const char* text;
    int64_t value;
    bool operator==(const Define&) const = default;
  };

  Variant& add(const Define& define) {
    defines_.push_back(define);
    return *this;
  }

  const char* shader_;
  uint32_t workgroup_size_;
  InlineVector<Define, 40> defines_;
};

}  // namespace keel::codegen
