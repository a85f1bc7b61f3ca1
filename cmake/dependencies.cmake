# Finds the core's libraries, and names all that are missing at once.
if(Python_EXECUTABLE)
  # A conda environment need not be active for its own libraries to be found.
  cmake_path(SET environment NORMALIZE "${Python_EXECUTABLE}/../..")
  if(EXISTS ${environment}/conda-meta)
    list(APPEND CMAKE_PREFIX_PATH ${environment})
  endif()
endif()
cmake_path(SET toolchain NORMALIZE "${CMAKE_CXX_COMPILER}/../..")
if(EXISTS ${toolchain}/conda-meta)
  # Clang would first find the static libstdc++ beside its headers, and a second copy beside
  # torch's crashes.
  add_link_options(-L${toolchain}/lib)
endif()
find_package(Threads REQUIRED)
find_package(fmt QUIET)
find_package(SPIRV-Tools-opt CONFIG QUIET)  # first: some builds of glslang need it but do not look
find_package(glslang CONFIG QUIET)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
find_library(XXHASH_LIBRARY xxhash)

set(missing "")
macro(require found debian homebrew)
  if(NOT ${found})
    if(APPLE)
      string(APPEND missing " ${homebrew}")
    else()
      string(APPEND missing " ${debian}")
    endif()
  endif()
endmacro()
require(fmt_FOUND libfmt-dev fmt)
require(glslang_FOUND "glslang-dev glslang-tools" glslang)
require(SPIRV-Tools-opt_FOUND spirv-tools spirv-tools)
require(VULKAN_INCLUDE_DIR "libvulkan-dev mesa-vulkan-drivers" "vulkan-headers vulkan-loader molten-vk")
require(XXHASH_INCLUDE_DIR libxxhash-dev xxhash)
if(missing)
  if(APPLE)
    set(install "brew install")
  else()
    set(install "sudo apt install")
  endif()
  message(FATAL_ERROR
    "Keel needs libraries that are not installed. Install them with\n"
    "  ${install}${missing}\n"
    "or your system's equivalent. In a conda environment:\n"
    "  conda install -c conda-forge libvulkan-loader libvulkan-headers glslang spirv-tools fmt xxhash\n"
    "If you ran make, you can instead put micromamba on PATH, delete .env and run it again.")
endif()

file(STRINGS ${VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h has_matrices
     REGEX "define VK_KHR_shader_bfloat16 1")
if(NOT has_matrices OR glslang_VERSION VERSION_LESS 15.2)
  add_compile_definitions(KEEL_NO_MATRIX_CORES)
  message(WARNING "These Vulkan headers or this glslang (${glslang_VERSION}) predate bfloat16 "
                  "matrices, so Keel will not use matrix cores. conda-forge has newer ones.")
endif()
