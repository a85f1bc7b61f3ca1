cmake_minimum_required(VERSION 3.24)
project(keel LANGUAGES CXX)

option(KEEL_BUILD_EXTENSION "Build the PyTorch extension" ON)
set(KEEL_SANITIZE "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Without this, ccache cannot reuse what was built with a precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
else()
  # GCC gives this wrongly for std::variant, a screenful each time.
  add_compile_options(-Wno-maybe-uninitialized)
endif()
if(KEEL_SANITIZE)
  add_compile_options(-fsanitize=${KEEL_SANITIZE} -fno-sanitize-recover=all -O0 -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KEEL_SANITIZE})
endif()

include(cmake/dependencies.cmake)

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS src/*.glsl src/*.comp)
add_custom_command(
  OUTPUT shader_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DOUTPUT=shader_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake
  DEPENDS ${shaders} cmake/embed_shaders.cmake
  COMMENT "Embedding shaders")

add_library(keel_headers INTERFACE)
target_include_directories(keel_headers INTERFACE src)
target_include_directories(keel_headers SYSTEM INTERFACE ${VULKAN_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_link_libraries(keel_headers INTERFACE fmt::fmt Threads::Threads)

# The layers below ops/. They know neither torch nor any kernel family.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/support/*.cpp src/gpu/*.cpp src/memory/*.cpp src/codegen/*.cpp src/runtime/*.cpp)
add_library(keel_core STATIC ${core_sources} ${PROJECT_BINARY_DIR}/shader_files.cpp)
target_precompile_headers(keel_core PRIVATE src/support/pch.h)
target_link_libraries(keel_core
  PUBLIC keel_headers
  PRIVATE glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits
          SPIRV-Tools-opt ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})

file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS src/ops/*.cpp)
add_library(keel_ops STATIC ${ops_sources})
target_precompile_headers(keel_ops PRIVATE src/support/pch.h)
target_link_libraries(keel_ops PUBLIC keel_core)

if(KEEL_BUILD_EXTENSION)
  include(cmake/extension.cmake)
endif()

# Built only on request, so that installing Keel does not need GoogleTest.
find_package(GTest QUIET)
if(GTest_FOUND)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/no_device/*.cpp tests/device/*.cpp)
  add_executable(keel_core_tests EXCLUDE_FROM_ALL ${test_sources})
  target_precompile_headers(keel_core_tests PRIVATE src/support/pch.h <gtest/gtest.h>)
  target_include_directories(keel_core_tests PRIVATE tests/helpers)
  target_link_libraries(keel_core_tests PRIVATE keel_ops GTest::gtest_main)
else()
  add_custom_target(keel_core_tests
    COMMAND ${CMAKE_COMMAND} -E echo "The core's tests need GoogleTest: libgtest-dev or googletest."
    COMMAND ${CMAKE_COMMAND} -E false
    VERBATIM)
endif()
