#include "aten/common/registry.h"

namespace keel::aten::detail {

c10::OperatorHandle find_operator(const std::string& name) {
  const size_t dot = name.find('.');
  const std::string space = name.find("::") == std::string::npos ? "aten::" : "";
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  return c10::Dispatcher::singleton().findSchemaOrThrow((space + name.substr(0, dot)).c_str(),
                                                        overload.c_str());
}

}  // namespace keel::aten::detail
