// The GLSL for the parts of a program, from which a kernel or a hook is put together.
#pragma once

#include <fmt/format.h>

#include <iterator>
#include <set>
#include <string>
#include <string_view>

#include "codegen/elementwise.h"

namespace keel::codegen {

class ProgramWriter {
 public:
  // Global names start with `prefix`. `arguments` is the struct that holds this program's members.
  ProgramWriter(const Program& program, std::string_view prefix, std::string_view arguments,
                std::string& text)
      : program_(program), prefix_(prefix), arguments_(arguments), text_(text) {}

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  void includes(std::set<std::string_view>& included);
  void members();
  // These use no argument, so they may come before any is declared.
  void functions();

  // The rest are statements about a thread's vector number `u`, which starts at `element{u}`.
  void loads(int u);
  // Reads `given{i}`, which are vectors if `vectors_given`, and declares `result{i}`.
  void compute(int u, bool vectors_given);
  void stores(int u);

  // The type of one value or of a vector of them, as this program has.
  std::string vector_type(DType dtype) const;

 private:
  // A number has at most 64 bits, so beside complex128 it is real.
  static DType number_type(DType compute) { return compute == DType::C128 ? DType::F64 : compute; }

  template <class Visit>
  void for_each_tensor(Visit visit) const {
    for (size_t i = 0; i < program_.tensors.size(); ++i) visit(i, program_.tensors[i]);
  }
  template <class Visit>
  void for_each_number(Visit visit) const {
    for (const Program::Node& node : program_.nodes) {
      for (const Program::Input& input : node.inputs) {
        if (input.from == Program::Input::From::Number) {
          visit(input.index, number_type(node.compute));
        }
      }
    }
  }

  std::string argument(std::string_view name, size_t index) const;
  std::string input_text(const Program::Input& input, DType compute, bool is_first) const;
  bool is_vector(const Program::Tensor& tensor) const;
  void node_function(size_t index);
  void element_function();
  void offsets(int u);
  void load(size_t i, const Program::Tensor& tensor, int u);

  const Program& program_;
  std::string_view prefix_;
  std::string_view arguments_;
  std::string& text_;
};

}  // namespace keel::codegen
