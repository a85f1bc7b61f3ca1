#include "codegen/variant.h"

#include <string_view>

namespace keel::codegen {

uint64_t Variant::hash() const {
  const auto mix = [](uint64_t state, uint64_t value) {
    state = (state ^ value) * 0x9e3779b97f4a7c15ULL;
    return state ^ (state >> 32U);
  };
  uint64_t state = mix(reinterpret_cast<uintptr_t>(shader_), workgroup_size_);
  for (const Define& define : defines_) {
    state = mix(state, reinterpret_cast<uintptr_t>(define.text) + define.value);
  }
  return state;
}

std::string Variant::label() const {
  std::string_view name = shader_;
  if (name.starts_with("ops/")) name.remove_prefix(4);
  std::string label(name.substr(0, name.rfind('.')));
  for (const Define& define : defines_) {
    if (define.text != nullptr) {
      label += fmt::format(" {}={}", define.name, define.text);
    } else if (define.value != 0) {
      label += fmt::format(" {}={}", define.name, define.value);
    }
  }
  return label;
}

std::string Variant::source() const {
  std::string source;
  for (const Define& define : defines_) {
    source += fmt::format("#define {} {}\n", define.name,
                          define.text != nullptr ? define.text : std::to_string(define.value));
  }
  return source + fmt::format("#include \"{}\"\n", shader_);
}

}  // namespace keel::codegen
