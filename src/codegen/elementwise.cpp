#include "codegen/elementwise.h"

#include <fmt/ranges.h>

#include <array>

#include "codegen/program_writer.h"

namespace keel::codegen {
namespace {

// Every load comes before the first store, so that they are all in flight at once. A thread past
// the end loads the last vector again, and drops it.
void write_run_function(const Program& program, ProgramWriter& writer) {
  writer.line("void run(uint group) {{");
  writer.line("  const uint first = group * (WORKGROUP_SIZE * {}) + gl_LocalInvocationID.x;",
              program.unroll);
  for (int u = 0; u < program.unroll; ++u) {
    writer.line(
        "  const uint element{0} = min(first + {0} * WORKGROUP_SIZE, args.count - 1) * {1};", u,
        program.lanes);
    writer.loads(u);
  }
  for (int u = 0; u < program.unroll; ++u) {
    writer.line("  if (first + {} * WORKGROUP_SIZE < args.count) {{", u);
    writer.compute(u, false);
    writer.stores(u);
    writer.line("  }}");
  }
  writer.line("}}");
}

}  // namespace

void Program::append_key(std::string& key) const {
  const auto put = [&](const auto& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(value));
  };
  put(std::array{rank, lanes, unroll});
  put(workgroup_size);
  for (const size_t size : {nodes.size(), tensors.size(), given.size(), results.size()}) {
    put(static_cast<uint8_t>(size));
  }
  for (const Node& node : nodes) {
    put(reinterpret_cast<uintptr_t>(node.formula));
    put(std::array{node.compute, node.output});
    for (const Input& input : node.inputs) put(input);
  }
  for (const Tensor& tensor : tensors) put(tensor);
  for (const DType dtype : given) put(dtype);
  for (const int8_t node : results) put(node);
}

std::string Program::label() const {
  std::vector<const char*> names;
  for (const Node& node : nodes) names.push_back(node.formula->name);
  std::vector<const char*> types;
  for (const Tensor& tensor : tensors) types.push_back(name_of(tensor.dtype));
  return fmt::format("{} ({})", fmt::join(names, "+"), fmt::join(types, ","));
}

Kernel Program::generate() const {
  std::string text;
  ProgramWriter writer(*this, "", "args", text);
  std::set<std::string_view> included;
  writer.includes(included);
  writer.functions();
  writer.line("struct Args {{");
  writer.members();
  writer.line("}};\n#include \"codegen/glsl/arguments.glsl\"");
  write_run_function(*this, writer);
  return {fmt::format("map {} rank={} lanes={}", label(), rank, lanes), text, workgroup_size};
}

}  // namespace keel::codegen
