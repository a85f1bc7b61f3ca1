cmake_minimum_required(VERSION 3.24)
project(keel LANGUAGES CXX)

option(KEEL_BUILD_EXTENSION "Build the PyTorch extension" ON)
option(KEEL_BUILD_TESTS "Build the core's tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(glslang CONFIG REQUIRED)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS src/*.glsl src/*.comp)
add_custom_command(
  OUTPUT shader_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DOUTPUT=shader_files.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_shaders.cmake
  DEPENDS ${shaders} cmake/embed_shaders.cmake
  COMMENT "Embedding shaders")

# Everything below aten/: no torch, so it is the same for every torch version.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/support/*.cpp src/gpu/*.cpp src/memory/*.cpp src/codegen/*.cpp src/runtime/*.cpp src/ops/*.cpp)
add_library(keel_core STATIC ${core_sources} ${PROJECT_BINARY_DIR}/shader_files.cpp)
target_include_directories(keel_core PUBLIC src)
target_include_directories(keel_core SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})
target_precompile_headers(keel_core PRIVATE src/support/pch.h)
target_link_libraries(keel_core
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE glslang::glslang glslang::SPIRV glslang::glslang-default-resource-limits
          ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})

if(KEEL_BUILD_EXTENSION)
  include(cmake/extension.cmake)
endif()

if(KEEL_BUILD_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/core/*.cpp)
  add_executable(keel_core_tests ${test_sources})
  target_link_libraries(keel_core_tests PRIVATE keel_core GTest::gtest_main)
endif()
