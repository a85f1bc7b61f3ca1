# torch_keel._C, built against the torch of Python_EXECUTABLE's environment.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# Torch's own CMake package is not used: for a CUDA wheel it demands a CUDA toolkit.
execute_process(
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/target_torch.py
  OUTPUT_VARIABLE torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_VARIABLE remedy)
if(NOT torch)
  message(FATAL_ERROR "${remedy}")
endif()
list(POP_FRONT torch torch_dir torch_version)

# A wheel has its headers inside the package, and conda's are in the environment's own folder.
cmake_path(SET conda_include NORMALIZE "${torch_dir}/../../../../include")
find_path(torch_include torch/library.h PATHS ${torch_dir}/include ${conda_include}
          NO_DEFAULT_PATH NO_CACHE REQUIRED)

file(GLOB_RECURSE extension_sources CONFIGURE_DEPENDS src/aten/*.cpp)
if(EXISTS ${torch_dir}/include/fmt/format-inl.h)
  # A wheel of torch has fmt's headers but not its library, and in aten/ they hide the system's,
  # which may be of another version. Without optimisation, all that vformat calls is kept too.
  set(torch_fmt ${PROJECT_BINARY_DIR}/torch_fmt.cpp)
  file(CONFIGURE OUTPUT ${torch_fmt} CONTENT [[
#define FMT_HEADER_ONLY
#include <fmt/format.h>
std::string keel_keep_fmt(fmt::format_args arguments) { return fmt::vformat("", arguments); }
]])
  set_source_files_properties(${torch_fmt} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)
  list(APPEND extension_sources ${torch_fmt})
endif()
Python_add_library(_C MODULE ${extension_sources})
target_include_directories(_C SYSTEM PRIVATE
  ${torch_include} ${torch_include}/torch/csrc/api/include)
# Another torch's headers may be older than the objects, so its version is in the command too.
target_compile_definitions(_C PRIVATE AT_PER_OPERATOR_HEADERS KEEL_TORCH="${torch_version}")
target_precompile_headers(_C PRIVATE src/aten/common/pch.h)
# Linking by name keeps torch's folder, which may be a temporary one, out of the run-time path.
target_link_options(_C PRIVATE -L${torch_dir}/lib)
target_link_libraries(_C PRIVATE keel_ops c10 torch_cpu torch_python)

# Registration code is mostly templates: optimising it harder doubles the build for nothing.
target_compile_options(_C PRIVATE $<$<CONFIG:Release>:-O1>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT APPLE)
  # Newer Clangs mangle some of torch's templates differently from the GCC that built it.
  target_compile_options(_C PRIVATE -fclang-abi-compat=17)
endif()

if(SKBUILD)
  if(APPLE)
    set(origin @loader_path)
  else()
    set(origin $ORIGIN)
  endif()
  set_target_properties(_C PROPERTIES
    INSTALL_RPATH ${origin}/../torch/lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _C LIBRARY DESTINATION torch_keel)
else()
  set_target_properties(_C PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/torch_keel)
endif()
