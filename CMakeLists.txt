# Builds the one native module, wavekiln.runtime._bridge. Run through pip, not by hand.
cmake_minimum_required(VERSION 3.18...3.30)
project(wavekiln LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_bridge NOMINSIZE
  native/arrays.cpp
  native/callback.cpp
  native/elementwise.cpp
  native/function.cpp
  native/host.cpp
  native/kernel_table.cpp
  native/library.cpp
  native/module.cpp
  native/operator.cpp
  native/pack.cpp
  native/program.cpp
  native/registry.cpp
  native/strided.cpp
  native/unpack.cpp
)
target_include_directories(_bridge PRIVATE src/wavekiln/runtime/include)
target_link_libraries(_bridge PRIVATE Python::NumPy ${CMAKE_DL_LIBS})
target_compile_options(_bridge PRIVATE -Wall -Wextra)

# One translation unit parses the headers once, and lets a whole call be inlined.
set_target_properties(_bridge PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if(SKBUILD_STATE STREQUAL "editable")
  # With the module beside the sources and src/ on the path, no list of files can go stale.
  install(TARGETS _bridge LIBRARY DESTINATION "${PROJECT_SOURCE_DIR}/src/wavekiln/runtime")
  file(WRITE "${PROJECT_BINARY_DIR}/wavekiln.pth" "${PROJECT_SOURCE_DIR}/src\n")
  install(FILES "${PROJECT_BINARY_DIR}/wavekiln.pth" DESTINATION .)
else()
  install(TARGETS _bridge LIBRARY DESTINATION wavekiln/runtime)
endif()
