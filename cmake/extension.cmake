# torch_keel._C, built against the torch that Python_EXECUTABLE imports.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# Torch's own CMake package is not used: for a CUDA wheel it demands a CUDA toolkit.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE extension_sources CONFIGURE_DEPENDS src/aten/*.cpp)
Python_add_library(_C MODULE ${extension_sources})
target_include_directories(_C SYSTEM PRIVATE
  ${torch_dir}/include ${torch_dir}/include/torch/csrc/api/include)
target_compile_definitions(_C PRIVATE AT_PER_OPERATOR_HEADERS)
target_precompile_headers(_C PRIVATE src/aten/common/pch.h)
target_link_libraries(_C PRIVATE keel_core)
foreach(name c10 torch_cpu torch_python)
  find_library(${name}_LIBRARY ${name} HINTS ${torch_dir}/lib REQUIRED)
  target_link_libraries(_C PRIVATE ${${name}_LIBRARY})
endforeach()

# Registration code is mostly templates: optimising it harder doubles the build for nothing.
target_compile_options(_C PRIVATE $<$<CONFIG:Release>:-O1>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT APPLE)
  # Newer Clangs mangle some of torch's templates differently from the GCC that built it.
  target_compile_options(_C PRIVATE -fclang-abi-compat=17)
endif()

if(SKBUILD)
  install(TARGETS _C LIBRARY DESTINATION torch_keel)
else()
  set_target_properties(_C PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/torch_keel)
endif()
