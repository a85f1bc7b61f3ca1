#include "codegen/program_writer.h"

#include <fmt/ranges.h>

#include <vector>

namespace keel::codegen {
namespace {

using Walk = Program::Walk;
using From = Program::Input::From;

const char* value_type(DType dtype) {
  if (is_real(dtype)) return "float";
  if (is_complex(dtype)) return dtype == DType::C64 ? "vec2" : "i64vec2";
  return is_wide(dtype) ? "int64_t" : "int";
}

// The expression for `value`, of type `from`, converted to `to`.
std::string convert(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  const auto call = [&](const char* function) { return fmt::format("{}({})", function, value); };
  if (is_complex(from) && to == DType::Bool) return fmt::format("int(!{})", call("n_is_zero"));
  if (is_complex(from) || is_complex(to)) {
    const auto part = [&](const char* member) {
      return convert(is_complex(from) ? value + member : value, part_type(from), part_type(to));
    };
    if (!is_complex(to)) return part(".x");
    return fmt::format("{}({}, {})", value_type(to), part(".x"),
                       is_complex(from) ? part(".y") : "0");
  }
  if (to == DType::Bool) {
    if (is_real(from)) return call("real_to_bool");
    return fmt::format("int({}{} != 0)", value, from == DType::F64 ? " << 1" : "");
  }
  if (to == DType::F64) {
    if (is_real(from)) return call("real_to_f64");
    return from == DType::U64 ? call("u64_to_f64")
                              : fmt::format("wide_to_f64({})", call("int64_t"));
  }
  std::string cast = value;
  if (from == DType::F64) {
    cast = call(is_real(to) ? "f64_to_real" : "f64_to_wide");
  } else if (from == DType::U64 && is_real(to)) {
    cast = call("uint64_t");
  } else if (is_real(from) && to == DType::U64) {
    cast = call("real_to_u64");
  } else if (is_real(from) && !is_real(to)) {
    cast = call(is_wide(to) ? "real_to_wide" : "real_to_int");
  }
  return fmt::format("round_{}({}({}))", name_of(to), value_type(to), cast);
}

// A driver that knows where a real came from may fold a division by it, or test its bits in place
// of a comparison that flushes denormals. So every formula is compiled as if it stood alone. Its
// first input is hidden in another way than the rest, or `x - x` could be folded to zero.
std::string isolated(const std::string& value, DType dtype, bool is_first = true) {
  if (!is_real(dtype) && dtype != DType::C64) return value;
  return fmt::format("{}({})", is_first ? "opaque" : "opaque_apart", value);
}

// The file that a type needs beside the prelude, if any. Without `computes` it is only converted.
const char* library_of(DType dtype, bool computes) {
  if (is_float8(dtype)) return "codegen/glsl/numbers/float8.glsl";
  if (dtype == DType::C64) return "codegen/glsl/numbers/complex64.glsl";
  if (dtype == DType::C128) return "codegen/glsl/numbers/complex128.glsl";
  return dtype == DType::F64 && computes ? "codegen/glsl/numbers/float64.glsl" : nullptr;
}

}  // namespace

void ProgramWriter::includes(std::set<std::string_view>& included) {
  const auto include = [&](const char* file) {
    if (file != nullptr && included.insert(file).second) line("#include \"{}\"", file);
  };
  for (const Program::Node& node : program_.nodes) {
    include(node.formula->include);
    include(library_of(node.compute, node.formula != &kCopy));
    include(library_of(node.output, false));
  }
  for (const Program::Tensor& tensor : program_.tensors) include(library_of(tensor.dtype, false));
  for (const DType dtype : program_.given) include(library_of(dtype, false));
  include("codegen/glsl/casts.glsl");
}

void ProgramWriter::members() {
  for_each_tensor(
      [&](size_t i, const auto& /*tensor*/) { line("  Address {}tensor{};", prefix_, i); });
  for (const bool wide : {true, false}) {
    for_each_number([&](size_t i, DType dtype) {
      if (is_wide(dtype) == wide) line("  {} {}number{};", value_type(dtype), prefix_, i);
    });
  }
  line("  uint {}count;", prefix_);
  for (int dim = 0; dim + 1 < program_.rank; ++dim) line("  Divisor {}size{};", prefix_, dim);
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    if (!tensor.has_strides()) return;
    for (int dim = 0; dim < program_.rank; ++dim) line("  uint {}stride{}_{};", prefix_, i, dim);
  });
}

void ProgramWriter::functions() {
  for (size_t i = 0; i < program_.nodes.size(); ++i) node_function(i);
  element_function();
}

std::string ProgramWriter::argument(std::string_view name, size_t index) const {
  return fmt::format("{}.{}{}{}", arguments_, prefix_, name, index);
}

std::string ProgramWriter::vector_type(DType dtype) const {
  return fmt::format("VALUE{}({})", program_.lanes > 1 ? "4" : "", name_of(dtype));
}

void ProgramWriter::node_function(size_t index) {
  const Program::Node& node = program_.nodes[index];
  const Formula& formula = *node.formula;
  const DType result = formula.predicate ? DType::Bool : node.compute;
  std::vector<std::string> parameters;
  parameters.reserve(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    parameters.push_back(fmt::format("T {:c}", static_cast<char>('a' + i)));
  }
  const char* expression = formula.text(node.compute);
  line("#define T {}", value_type(node.compute));
  const bool has_constants = node.compute == DType::F64 || is_complex(node.compute);
  if (has_constants) line("#define K(c) {}", convert("float(c)", DType::F32, node.compute));
  line("{} {}node{}({}) {{", value_type(node.output), prefix_, index, fmt::join(parameters, ", "));
  if (formula.predicate) {
    line("  const int result = int(bool({}));", expression);
  } else {
    line("  const T result = round_{}(T({}));", name_of(result), expression);
  }
  line("  return {};\n}}\n#undef T", convert("result", result, node.output));
  if (has_constants) line("#undef K");
}

std::string ProgramWriter::input_text(const Program::Input& input, DType compute,
                                      bool is_first) const {
  const auto converted = [&](const char* name, DType dtype) {
    return isolated(convert(fmt::format("{}{}", name, input.index), dtype, compute), compute,
                    is_first);
  };
  switch (input.from) {
    case From::Tensor:
      return converted("in", program_.tensors[input.index].dtype);
    case From::Node:
      return converted("value", program_.nodes[input.index].output);
    case From::Given:
      return converted("given", program_.given[input.index]);
    default:
      return convert(fmt::format("number{}", input.index), number_type(compute), compute);
  }
}

// One element of every output, from one element of every input.
void ProgramWriter::element_function() {
  std::vector<std::string> parameters;
  const auto declare = [&](const char* qualifier, DType dtype, const char* name, size_t i) {
    parameters.push_back(fmt::format("{}{} {}{}", qualifier, value_type(dtype), name, i));
  };
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    if (tensor.loaded) declare("", tensor.dtype, "in", i);
    if (tensor.stored >= 0) declare("out ", tensor.dtype, "out", i);
  });
  for_each_number([&](size_t i, DType dtype) { declare("", dtype, "number", i); });
  for (size_t i = 0; i < program_.given.size(); ++i) declare("", program_.given[i], "given", i);
  for (size_t i = 0; i < program_.results.size(); ++i) {
    declare("out ", program_.nodes[program_.results[i]].output, "result", i);
  }
  line("void {}compute_element({}) {{", prefix_, fmt::join(parameters, ", "));
  for (size_t i = 0; i < program_.nodes.size(); ++i) {
    const Program::Node& node = program_.nodes[i];
    std::vector<std::string> inputs;
    for (const Program::Input& input : node.inputs) {
      inputs.push_back(input_text(input, node.compute, inputs.empty()));
    }
    line("  const {0} value{1} = {2}node{1}({3});", value_type(node.output), i, prefix_,
         fmt::join(inputs, ", "));
  }
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    if (tensor.stored >= 0) line("  out{} = value{};", i, tensor.stored);
  });
  for (size_t i = 0; i < program_.results.size(); ++i) {
    const int8_t node = program_.results[i];
    line("  result{} = {};", i,
         isolated(fmt::format("value{}", node), program_.nodes[node].output));
  }
  line("}}");
}

void ProgramWriter::offsets(int u) {
  line("  uint rest{0} = element{0};", u);
  for (int dim = 0; dim + 1 < program_.rank; ++dim) {
    line("  const uint index{0}_{1} = peel(rest{0}, {2});", u, dim, argument("size", dim));
  }
  line("  const uint index{0}_{1} = rest{0};", u, program_.rank - 1);
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    std::string offset = tensor.walk == Walk::Dense ? fmt::format("element{}", u) : "0";
    for (int dim = 0; tensor.has_strides() && dim < program_.rank; ++dim) {
      offset += fmt::format(" + index{0}_{1} * {2}_{1}", u, dim, argument("stride", i));
    }
    line("  const uint at{}_{} = {};", i, u, offset);
  });
}

bool ProgramWriter::is_vector(const Program::Tensor& tensor) const {
  return program_.lanes > 1 && tensor.walk != Walk::Single && tensor.walk != Walk::Repeated;
}

void ProgramWriter::load(size_t i, const Program::Tensor& tensor, int u) {
  const char* x = name_of(tensor.dtype);
  const std::string address = argument("tensor", i);
  if (!is_vector(tensor)) {
    line("  const VALUE({0}) in{1}_{2} = load_{0}({3}, at{1}_{2});", x, i, u, address);
  } else if (tensor.walk != Walk::Strided) {
    line("  const VALUE4({0}) in{1}_{2} = load4_{0}({3}, at{1}_{2});", x, i, u, address);
  } else {
    line("  VALUE4({0}) in{1}_{2};", x, i, u);
    line("  [[unroll]] for (uint k = 0; k < 4; ++k) {{");
    line("    in{1}_{2}[k] = load_{0}({3}, at{1}_{2} + k * {4}_0);", x, i, u, address,
         argument("stride", i));
    line("  }}");
  }
}

void ProgramWriter::loads(int u) {
  offsets(u);
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    if (tensor.loaded) load(i, tensor, u);
  });
}

void ProgramWriter::compute(int u, bool vectors_given) {
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    if (tensor.stored >= 0) line("  {} out{};", vector_type(tensor.dtype), i);
  });
  for (size_t i = 0; i < program_.results.size(); ++i) {
    line("  {} result{};", vector_type(program_.nodes[program_.results[i]].output), i);
  }
  for (int k = 0; k < program_.lanes; ++k) {
    const std::string lane = program_.lanes > 1 ? fmt::format("[{}]", k) : "";
    std::vector<std::string> values;
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      if (tensor.loaded) {
        values.push_back(fmt::format("in{}_{}{}", i, u, is_vector(tensor) ? lane : ""));
      }
      if (tensor.stored >= 0) values.push_back(fmt::format("out{}{}", i, lane));
    });
    for_each_number([&](size_t i, DType /*dtype*/) { values.push_back(argument("number", i)); });
    for (size_t i = 0; i < program_.given.size(); ++i) {
      values.push_back(fmt::format("given{}{}", i, vectors_given ? lane : ""));
    }
    for (size_t i = 0; i < program_.results.size(); ++i) {
      values.push_back(fmt::format("result{}{}", i, lane));
    }
    line("  {}compute_element({});", prefix_, fmt::join(values, ", "));
  }
}

void ProgramWriter::stores(int u) {
  const bool vector = program_.lanes > 1;
  for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
    if (tensor.stored < 0) return;
    const std::string address = argument("tensor", i);
    if (vector && tensor.dtype == DType::BF16) {  // the node has rounded it already
      line("  store4_bits2(ADVANCE(bf16, {2}, at{0}_{1}), floatBitsToUint(out{0}) >> 16);", i, u,
           address);
    } else {
      line("  store{3}_{0}({4}, at{1}_{2}, out{1});", name_of(tensor.dtype), i, u,
           vector ? "4" : "", address);
    }
  });
}

}  // namespace keel::codegen
