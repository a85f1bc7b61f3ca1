#include "codegen/carrier.h"

#include <vector>

#include "codegen/program_writer.h"

namespace keel::codegen {
namespace {

// One of the functions that codegen/glsl/hooks.glsl calls.
class Hook {
 public:
  enum class Kind : uint8_t { Input, Output, Sweep };

  Hook(Kind kind, const Program& program, std::string& text)
      : kind_(kind), program_(&program), writer_(program, name(), "cargo_args", text) {}

  ProgramWriter& writer() { return writer_; }

  void declare() {
    writer_.functions();
    writer_.line("#define HAS_{}\n{};", pick("INPUT_HOOK", "OUTPUT_HOOK", "SWEEP_HOOK"),
                 signature());
    for (size_t i = 0; kind_ == Kind::Sweep && i < program_->given.size(); ++i) {
      writer_.line("VALUE({}) carried{};", name_of(program_->given[i]), i);
    }
  }

  void define() {
    writer_.line("{} {{", signature());
    for (size_t i = 0; kind_ == Kind::Sweep && i < program_->given.size(); ++i) {
      writer_.line("  const VALUE({0}) given{1} = carried{1};", name_of(program_->given[i]), i);
    }
    writer_.loads(0);
    writer_.compute(0, kind_ == Kind::Output);
    writer_.line("  if (stores) {{");
    writer_.stores(0);
    writer_.line("  }}");
    for (size_t i = 0; i < program_->results.size(); ++i) {
      if (kind_ == Kind::Input) writer_.line("  return result0;");
      if (kind_ == Kind::Output) writer_.line("  carried{0} = result{0};", i);
    }
    writer_.line("}}");
  }

  std::string label() const {
    return fmt::format(" {} {}", pick("after", "then", "and for each row"), program_->label());
  }

 private:
  const char* pick(const char* input, const char* output, const char* sweep) const {
    if (kind_ == Kind::Sweep) return sweep;
    return kind_ == Kind::Input ? input : output;
  }

  const char* name() const { return pick("input_hook", "output_hook", "sweep_hook"); }

  std::string signature() const {
    const std::string result =
        kind_ == Kind::Input ? writer_.vector_type(program_->nodes[program_->results[0]].output)
                             : "void";
    const std::string value =
        kind_ == Kind::Output ? writer_.vector_type(DType::F32) + " given0, " : "";
    return fmt::format("{} {}(uint element0, {}bool stores)", result, name(), value);
  }

  Kind kind_;
  const Program* program_;
  ProgramWriter writer_;
};

}  // namespace

void Cargo::write_key(const Kernel& carrier, std::string& key) const {
  // No program's key starts with a zero.
  key.assign(1, '\0');
  key.append(reinterpret_cast<const char*>(&carrier.hash), sizeof(carrier.hash));
  for (const std::optional<Program>* program : {&input, &output, &sweep}) {
    key += static_cast<char>(program->has_value());
    if (*program) (*program)->append_key(key);
  }
}

// The formulas come before the carrier, out of reach of its macros, and the hooks after its
// arguments.
Kernel Cargo::generate(const Kernel& carrier) const {
  std::string text;
  std::vector<Hook> hooks;
  if (input) hooks.emplace_back(Hook::Kind::Input, *input, text);
  if (output) hooks.emplace_back(Hook::Kind::Output, *output, text);
  if (sweep) hooks.emplace_back(Hook::Kind::Sweep, *sweep, text);

  std::set<std::string_view> included;
  for (Hook& hook : hooks) hook.writer().includes(included);
  for (Hook& hook : hooks) hook.declare();
  text += "#define HAS_CARGO\nstruct Cargo {\n  Address unused;\n";
  for (Hook& hook : hooks) hook.writer().members();
  text += "};\n" + carrier.source;
  std::string name = carrier.name;
  for (Hook& hook : hooks) {
    hook.define();
    name += hook.label();
  }
  return {name, text, carrier.workgroup_size};
}

}  // namespace keel::codegen
