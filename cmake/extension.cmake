# torch_keel._C, which is aten/ compiled for one release of torch and linked to the core.
#
# A build makes _C.so for the torch of Python_EXECUTABLE's environment. Where KEEL_TORCHES lists
# folders of torch, as under `make dist`, it makes a layer such as _C.torch2.11.so for each.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# Torch's own CMake package is not used: for a CUDA wheel it demands a CUDA toolkit.
execute_process(
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/target_torch.py
  OUTPUT_VARIABLE torches OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_VARIABLE remedy)
if(NOT torches)
  message(FATAL_ERROR "${remedy}")
endif()
list(POP_FRONT torches own_torch_dir)

if(APPLE)
  set(origin @loader_path)
else()
  set(origin $ORIGIN)
endif()

# On macOS an exception's type is not matched across libraries, so each layer holds the core.
set(core keel_ops)
if(SKBUILD_STATE AND NOT APPLE)
  # In every build by pip, so that `make dist` has only to link again what `make setup` compiled.
  foreach(library keel_core keel_ops)
    set_target_properties(${library} PROPERTIES CXX_VISIBILITY_PRESET default)
    target_compile_options(${library} PRIVATE -fno-semantic-interposition)
  endforeach()
  if(DEFINED ENV{KEEL_TORCHES})
    set(core keel)
    add_library(keel SHARED $<TARGET_OBJECTS:keel_core> $<TARGET_OBJECTS:keel_ops>)
    target_link_libraries(keel PUBLIC keel_headers PRIVATE keel_core)
    target_link_options(keel PRIVATE LINKER:-Bsymbolic-functions)
    set_target_properties(keel PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS keel LIBRARY DESTINATION torch_keel)
  else()
    add_link_options(LINKER:--exclude-libs,ALL)
  endif()
endif()

# A wheel of torch has fmt's headers but not its library, and in aten/ they hide the system's,
# which may be of another version. Without optimisation, all that vformat calls is kept too.
set(torch_fmt ${PROJECT_BINARY_DIR}/torch_fmt.cpp)
file(CONFIGURE OUTPUT ${torch_fmt} CONTENT [[
#define FMT_HEADER_ONLY
#include <fmt/format.h>
std::string keel_keep_fmt(fmt::format_args arguments) { return fmt::vformat("", arguments); }
]])
set_source_files_properties(${torch_fmt} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)
file(GLOB_RECURSE aten_sources CONFIGURE_DEPENDS src/aten/*.cpp)

function(add_layer torch_dir torch_version)
  string(REGEX MATCH "^[0-9]+[.][0-9]+" release ${torch_version})
  # A wheel has its headers inside the package, and conda's are in the environment's own folder.
  cmake_path(SET conda_include NORMALIZE "${torch_dir}/../../../../include")
  find_path(torch_include torch/library.h PATHS ${torch_dir}/include ${conda_include}
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  set(headers ${torch_include} ${torch_include}/torch/csrc/api/include)

  if(torch_dir STREQUAL own_torch_dir)
    set(layer _C)
    Python_add_library(${layer} MODULE ${aten_sources})
    target_include_directories(${layer} SYSTEM PRIVATE ${headers})
  else()
    set(layer _C_${release})
    Python_add_library(${layer} MODULE ${aten_sources})
    # Conda's compiler searches its environment, and so its torch, before other system folders.
    target_include_directories(${layer} PRIVATE ${headers})
    target_compile_options(${layer} PRIVATE -w)
  endif()
  if(EXISTS ${torch_dir}/include/fmt/format-inl.h)
    target_sources(${layer} PRIVATE ${torch_fmt})
  endif()
  # Another torch's headers may be older than the objects, so its version is in the command too.
  target_compile_definitions(${layer} PRIVATE AT_PER_OPERATOR_HEADERS KEEL_TORCH="${torch_version}")
  target_precompile_headers(${layer} PRIVATE src/aten/common/pch.h)
  # Linking by name keeps torch's folder, which may be a temporary one, out of the run-time path.
  target_link_options(${layer} BEFORE PRIVATE -L${torch_dir}/lib)
  target_link_libraries(${layer} PRIVATE ${core} c10 torch_cpu torch_python)

  # Registration code is mostly templates: optimising it harder doubles the build for nothing.
  target_compile_options(${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT APPLE)
    # Newer Clangs mangle some of torch's templates differently from the GCC that built it.
    target_compile_options(${layer} PRIVATE -fclang-abi-compat=17)
  endif()

  if(DEFINED ENV{KEEL_TORCHES})
    set_target_properties(${layer} PROPERTIES OUTPUT_NAME _C.torch${release})
  endif()
  if(SKBUILD)
    set_target_properties(${layer} PROPERTIES
      INSTALL_RPATH "${origin};${origin}/../torch/lib" INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${layer} LIBRARY DESTINATION torch_keel)
  else()
    set_target_properties(${layer} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/torch_keel)
  endif()
endfunction()

while(torches)
  list(POP_FRONT torches folder version)
  add_layer(${folder} ${version})
endwhile()
