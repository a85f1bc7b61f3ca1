#include "codegen/glslang.h"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>
#include <glslang/build_info.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>
#include <string_view>

#include "codegen/shaders.h"
#include "support/errors.h"

namespace keel::codegen {
namespace {

const char* embedded(std::string_view path) {
  const auto files = shader_files();
  const auto found = std::ranges::find(files, path, &ShaderFile::path);
  return found == files.end() ? nullptr : found->text;
}

// Serves embedded files only, so a shader cannot read the file system.
class Includer final : public glslang::TShader::Includer {
 public:
  IncludeResult* includeLocal(const char* path, const char* /*from*/, size_t /*depth*/) override {
    const char* text = embedded(path);
    return text == nullptr ? nullptr : new IncludeResult(path, text, std::strlen(text), nullptr);
  }
  void releaseInclude(IncludeResult* result) override { delete result; }
};

void append_with_includes(std::string_view text, std::set<const char*>& seen, std::string& all) {
  constexpr std::string_view kDirective = "#include \"";
  all += text;
  for (size_t at = text.find(kDirective); at != std::string_view::npos;
       at = text.find(kDirective, at)) {
    at += kDirective.size();
    const char* included = embedded(text.substr(at, text.find('"', at) - at));
    if (included != nullptr && seen.insert(included).second) {
      append_with_includes(included, seen, all);
    }
  }
}

}  // namespace

std::vector<uint32_t> compile_glsl(const std::string& source, uint32_t spirv_minor) {
  static std::once_flag initialised;
  std::call_once(initialised, [] { glslang::InitializeProcess(); });

  const bool newest = spirv_minor >= 6;
  const char* text = source.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan,
                      newest ? glslang::EShTargetVulkan_1_3 : glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv,
                      newest ? glslang::EShTargetSpv_1_6 : glslang::EShTargetSpv_1_5);
  const auto messages = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  Includer includer;
  if (!shader.parse(GetDefaultResources(), 460, false, messages, includer)) {
    throw Error("{}", shader.getInfoLog());
  }
  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(messages)) throw Error("{}", program.getInfoLog());

  std::vector<uint32_t> spirv;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), spirv);
  return spirv;
}

std::string compiler_input(const std::string& source) {
  std::string all = fmt::format("glslang {}.{}.{}\n", GLSLANG_VERSION_MAJOR, GLSLANG_VERSION_MINOR,
                                GLSLANG_VERSION_PATCH);
  std::set<const char*> seen;
  append_with_includes(source, seen, all);
  return all;
}

}  // namespace keel::codegen
