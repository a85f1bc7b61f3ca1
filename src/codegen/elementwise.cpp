#include "codegen/elementwise.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <set>

namespace keel::codegen {
namespace {

using Walk = Program::Walk;
using From = Program::Input::From;

const char* value_type(DType dtype) {
  if (is_real(dtype)) return "float";
  return is_wide(dtype) ? "int64_t" : "int";
}

// The expression for `value`, of type `from`, converted to `to`.
std::string convert(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  const auto call = [&](const char* function) { return fmt::format("{}({})", function, value); };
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

class Writer {
 public:
  explicit Writer(const Program& program) : program_(program) {}

  std::string write() && {
    includes();
    arguments();
    for (size_t i = 0; i < program_.nodes.size(); ++i) node_function(i);
    compute_function();
    run_function();
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  template <class Visit>
  void for_each_tensor(Visit visit) const {
    for (size_t i = 0; i < program_.tensors.size(); ++i) visit(i, program_.tensors[i]);
  }

  void includes() {
    std::set<std::string_view> included;
    for (const Program::Node& node : program_.nodes) {
      const char* file = node.formula->include;
      if (file != nullptr && included.insert(file).second) line("#include \"{}\"", file);
    }
    line("#include \"codegen/glsl/casts.glsl\"");
  }

  void arguments() {
    line("struct Args {{");
    for_each_tensor([&](size_t i, const auto& /*tensor*/) { line("  Address tensor{};", i); });
    for (const bool wide : {true, false}) {
      for (const Program::Node& node : program_.nodes) {
        for (const Program::Input& input : node.inputs) {
          if (input.from != From::Number || is_wide(node.compute) != wide) continue;
          line("  {} number{};", value_type(node.compute), input.index);
        }
      }
    }
    line("  uint count;");
    for (int dim = 0; dim + 1 < program_.rank; ++dim) line("  Divisor size{};", dim);
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      if (!tensor.has_strides()) return;
      for (int dim = 0; dim < program_.rank; ++dim) line("  uint stride{}_{};", i, dim);
    });
    line("}};\n#include \"codegen/glsl/arguments.glsl\"");
  }

  void node_function(size_t index) {
    const Program::Node& node = program_.nodes[index];
    const Formula& formula = *node.formula;
    const DType result = formula.predicate ? DType::Bool : node.compute;
    std::vector<std::string> parameters;
    parameters.reserve(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      parameters.push_back(fmt::format("T {:c}", static_cast<char>('a' + i)));
    }
    const char* expression = is_real(node.compute) ? formula.real : formula.integer;
    line("#define T {}", value_type(node.compute));
    line("{} node{}({}) {{", value_type(node.output), index, fmt::join(parameters, ", "));
    if (formula.predicate) {
      line("  const int result = int(bool({}));", expression);
    } else {
      line("  const T result = round_{}(T({}));", name_of(result), expression);
    }
    line("  return {};\n}}\n#undef T", convert("result", result, node.output));
  }

  std::string input_text(const Program::Input& input, DType compute) const {
    if (input.from == From::Number) return fmt::format("args.number{}", input.index);
    const bool tensor = input.from == From::Tensor;
    return convert(
        fmt::format("{}{}", tensor ? "in" : "value", input.index),
        tensor ? program_.tensors[input.index].dtype : program_.nodes[input.index].output, compute);
  }

  // One element of every output, from one element of every input.
  void compute_function() {
    std::vector<std::string> parameters;
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      const char* type = value_type(tensor.dtype);
      if (tensor.loaded) parameters.push_back(fmt::format("{} in{}", type, i));
      if (tensor.stored >= 0) parameters.push_back(fmt::format("out {} out{}", type, i));
    });
    line("void compute_element({}) {{", fmt::join(parameters, ", "));
    for (size_t i = 0; i < program_.nodes.size(); ++i) {
      const Program::Node& node = program_.nodes[i];
      std::vector<std::string> inputs;
      for (const Program::Input& input : node.inputs) {
        inputs.push_back(input_text(input, node.compute));
      }
      line("  const {0} value{1} = node{1}({2});", value_type(node.output), i,
           fmt::join(inputs, ", "));
    }
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      if (tensor.stored >= 0) line("  out{} = value{};", i, tensor.stored);
    });
    line("}}");
  }

  void offsets(int u) {
    line("  const uint element{0} = min(first + {0} * WORKGROUP_SIZE, args.count - 1) * {1};", u,
         program_.lanes);
    line("  uint rest{0} = element{0};", u);
    for (int dim = 0; dim < program_.rank; ++dim) {
      if (dim + 1 < program_.rank) {
        line("  const uint index{0}_{1} = peel(rest{0}, args.size{1});", u, dim);
      } else {
        line("  const uint index{0}_{1} = rest{0};", u, dim);
      }
    }
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      std::string offset = tensor.walk == Walk::Dense ? fmt::format("element{}", u) : "0";
      for (int dim = 0; tensor.has_strides() && dim < program_.rank; ++dim) {
        offset += fmt::format(" + index{0}_{1} * args.stride{2}_{1}", u, dim, i);
      }
      line("  const uint at{}_{} = {};", i, u, offset);
    });
  }

  bool is_vector(const Program::Tensor& tensor) const {
    return program_.lanes > 1 && tensor.walk != Walk::Single && tensor.walk != Walk::Repeated;
  }

  void load(size_t i, const Program::Tensor& tensor, int u) {
    const char* x = name_of(tensor.dtype);
    if (!is_vector(tensor)) {
      line("  const VALUE({0}) in{1}_{2} = load_{0}(args.tensor{1}, at{1}_{2});", x, i, u);
    } else if (tensor.walk != Walk::Strided) {
      line("  const VALUE4({0}) in{1}_{2} = load4_{0}(args.tensor{1}, at{1}_{2});", x, i, u);
    } else {
      line("  VALUE4({0}) in{1}_{2};", x, i, u);
      line("  [[unroll]] for (uint k = 0; k < 4; ++k) {{");
      line("    in{1}_{2}[k] = load_{0}(args.tensor{1}, at{1}_{2} + k * args.stride{1}_0);", x, i,
           u);
      line("  }}");
    }
  }

  void compute_and_store(int u) {
    const bool vector = program_.lanes > 1;
    line("  if (first + {} * WORKGROUP_SIZE < args.count) {{", u);
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      if (tensor.stored < 0) return;
      line("    VALUE{}({}) out{};", vector ? "4" : "", name_of(tensor.dtype), i);
    });
    for (int k = 0; k < program_.lanes; ++k) {
      std::vector<std::string> values;
      for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
        const std::string lane = is_vector(tensor) ? fmt::format("[{}]", k) : "";
        if (tensor.loaded) values.push_back(fmt::format("in{}_{}{}", i, u, lane));
        if (tensor.stored >= 0) values.push_back(fmt::format("out{}{}", i, lane));
      });
      line("    compute_element({});", fmt::join(values, ", "));
    }
    for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
      if (tensor.stored < 0) return;
      if (vector && tensor.dtype == DType::BF16) {  // the node has rounded it already
        line(
            "    store4_bits2(ADVANCE(bf16, args.tensor{0}, at{0}_{1}), floatBitsToUint(out{0}) >> "
            "16);",
            i, u);
        return;
      }
      line("    store{3}_{0}(args.tensor{1}, at{1}_{2}, out{1});", name_of(tensor.dtype), i, u,
           vector ? "4" : "");
    });
    line("  }}");
  }

  // Every load comes before the first store, so that they are all in flight at once. A thread past
  // the end loads the last vector again, and drops it.
  void run_function() {
    line("void run(uint group) {{");
    line("  const uint first = group * (WORKGROUP_SIZE * {}) + gl_LocalInvocationID.x;",
         program_.unroll);
    for (int u = 0; u < program_.unroll; ++u) {
      offsets(u);
      for_each_tensor([&](size_t i, const Program::Tensor& tensor) {
        if (tensor.loaded) load(i, tensor, u);
      });
    }
    for (int u = 0; u < program_.unroll; ++u) compute_and_store(u);
    line("}}");
  }

  const Program& program_;
  std::string text_;
};

}  // namespace

void Program::write_key(std::string& key) const {
  const auto put = [&](const auto& value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(value));
  };
  key.clear();
  put(std::array{rank, lanes, unroll, static_cast<uint8_t>(nodes.size())});
  put(workgroup_size);
  for (const Node& node : nodes) {
    put(reinterpret_cast<uintptr_t>(node.formula));
    put(std::array{node.compute, node.output});
    for (const Input& input : node.inputs) put(input);
  }
  for (const Tensor& tensor : tensors) put(tensor);
}

Kernel Program::generate() const {
  std::vector<const char*> names;
  for (const Node& node : nodes) names.push_back(node.formula->name);
  std::vector<const char*> types;
  for (const Tensor& tensor : tensors) types.push_back(name_of(tensor.dtype));
  return {fmt::format("map {} ({}) rank={} lanes={}", fmt::join(names, "+"), fmt::join(types, ","),
                      rank, lanes),
          Writer(*this).write(), workgroup_size};
}

}  // namespace keel::codegen
