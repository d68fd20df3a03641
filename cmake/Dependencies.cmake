# System packages where they exist, and pinned downloads where they do not. All are linked statically or are
# headers alone, so the binaries need only the CUDA driver.
find_package(CUDAToolkit 12.9 REQUIRED)
include(FetchContent)

# chord_dependency(<package> <oldest version> <repository> <tag> [FetchContent options])
macro(chord_dependency package oldest repository tag)
  find_package(${package} ${oldest} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed: fetching ${tag}")
    FetchContent_Declare(${package} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON ${ARGN})
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # so that their option() calls respect these
set(FMT_INSTALL OFF)
set(INSTALL_GTEST OFF)
set(YAML_CPP_INSTALL OFF)
set(YAML_CPP_BUILD_TOOLS OFF)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5) # yaml-cpp 0.8 under CMake 4

chord_dependency(fmt 9 https://github.com/fmtlib/fmt.git 10.2.1 SYSTEM)
chord_dependency(nlohmann_json 3.11 https://github.com/nlohmann/json.git v3.11.3 SYSTEM)
chord_dependency(CLI11 2.1 https://github.com/CLIUtils/CLI11.git v2.4.2 SYSTEM)
chord_dependency(yaml-cpp 0.7 https://github.com/jbeder/yaml-cpp.git 0.8.0 SYSTEM)
# Eigen's own CMake project would add its tests and install rules; SOURCE_SUBDIR points away from it.
chord_dependency(Eigen3 3.4 https://gitlab.com/libeigen/eigen.git 3.4.0 SOURCE_SUBDIR none)
if(CHORD_BUILD_TESTS)
  chord_dependency(GTest 1.12 https://github.com/google/googletest.git v1.14.0 SYSTEM)
endif()

if(NOT TARGET Eigen3::Eigen)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${eigen3_SOURCE_DIR})
endif()

# yaml-cpp's ABI changes between distributions, and its target's name between 0.7 and 0.8.
find_library(CHORD_STATIC_YAML libyaml-cpp.a)
add_library(chord_yaml INTERFACE)
if(yaml-cpp_FOUND AND CHORD_STATIC_YAML)
  target_link_libraries(chord_yaml INTERFACE ${CHORD_STATIC_YAML})
  target_include_directories(chord_yaml SYSTEM INTERFACE ${YAML_CPP_INCLUDE_DIR})
elseif(TARGET yaml-cpp::yaml-cpp)
  target_link_libraries(chord_yaml INTERFACE yaml-cpp::yaml-cpp)
else()
  target_link_libraries(chord_yaml INTERFACE yaml-cpp)
endif()
