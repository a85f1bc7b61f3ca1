#include "aten/pointwise/registration.h"

namespace keel::aten {

bool has_operator(const std::string& name) {
  const size_t dot = name.find('.');
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  return c10::Dispatcher::singleton()
      .findSchema({"aten::" + name.substr(0, dot), overload})
      .has_value();
}

FormNames::FormNames(std::string_view functional, const char* out) : functional_(functional) {
  TORCH_INTERNAL_ASSERT(has_operator(functional_), "there is no operator ", functional_);
  const size_t dot = std::min(functional_.find('.'), functional_.size());
  const std::string base = functional_.substr(0, dot);
  in_place_ = base + "_" + functional_.substr(dot);
  if (out != nullptr) {
    out_ = base + "." + out;
  } else if (dot != functional_.size()) {
    out_ = functional_ + "_out";
  } else {
    out_ = base + (has_operator(base + ".grad_input") ? ".grad_input" : ".out");
  }
}

Forms FormNames::forms() const {
  const auto if_present = [](const std::string& name) {
    return has_operator(name) ? name.c_str() : nullptr;
  };
  return {functional_.c_str(), if_present(in_place_), if_present(out_)};
}

}  // namespace keel::aten
