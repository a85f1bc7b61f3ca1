# Writes OUTPUT, a C++ file that holds every shader below ROOT. Run with `cmake -P`.
file(GLOB_RECURSE shaders RELATIVE "${ROOT}" "${ROOT}/*.glsl" "${ROOT}/*.comp")
set(rows "")
foreach(shader IN LISTS shaders)
  file(READ "${ROOT}/${shader}" text)
  string(APPEND rows "    {\"${shader}\", R\"keel_shader(${text})keel_shader\"},\n")
endforeach()
file(WRITE "${OUTPUT}"
  "#include \"codegen/shaders.h\"\n"
  "namespace keel::codegen {\n"
  "static constexpr ShaderFile kFiles[] = {\n${rows}};\n"
  "std::span<const ShaderFile> shader_files() { return kFiles; }\n"
  "}\n")
