#include "aten/layouts/generic.h"

#include <string>
#include <unordered_set>

#include "aten/common/fallback.h"

namespace keel::aten {
namespace {

// "add" for aten::add_.
std::string_view stem_of(std::string_view name) {
  name.remove_prefix(std::string_view("aten::").size());
  if (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

// The dispatcher would prefer such a kernel, which is written for dense tensors, to the fallback.
bool has_composite_kernel(const c10::OperatorHandle& op) {
  using enum c10::DispatchKey;
  return op.hasKernelForDispatchKey(CompositeExplicitAutograd) ||
         op.hasKernelForDispatchKey(CompositeExplicitAutogradNonFunctional);
}

}  // namespace

void adopt_kernels(torch::Library& library, const LayoutKeys& layout,
                   std::initializer_list<Names> generic) {
  std::unordered_set<std::string_view> stems;
  for (const Names& names : generic) stems.insert(names);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with("aten::")) continue;
    const c10::OperatorHandle op = *dispatcher.findOp(name);
    if (!op.hasKernelForDispatchKey(layout.cpu_key) || op.hasKernelForDispatchKey(layout.own_key)) {
      continue;
    }
    if (stems.contains(stem_of(name.name))) {
      library.impl(c10::toString(name).c_str(), layout.kernel());
    } else if (has_composite_kernel(op)) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunction<&fall_back_to_cpu>());
    }
  }
}

}  // namespace keel::aten
