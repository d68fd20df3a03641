# From Python 3.12 on, the module uses the stable ABI.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
# Both packages carry DLPack's header. The first is a build requirement.
find_path(CHORD_DLPACK dlpack.h HINTS ${CMAKE_PREFIX_PATH} ${Python_SITELIB}
  PATH_SUFFIXES tvm_ffi/include/dlpack torch/include/ATen NO_DEFAULT_PATH REQUIRED)

nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/call.cpp binding/counters.cpp binding/dense.cpp binding/launches.cpp binding/layer_launches.cpp
  binding/module.cpp binding/tensor.cpp binding/weights.cpp)
option(CHORD_LINT_BINDING "Compile each file of the binding apart, as clang-tidy needs" OFF)
if(CHORD_LINT_BINDING)
  set_target_properties(_native PROPERTIES UNITY_BUILD OFF)
endif()
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src/kernels/include) # and no other of the library's
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src/cublas)
target_include_directories(_native SYSTEM PRIVATE ${CHORD_DLPACK})
target_link_libraries(_native PRIVATE $<LINK_ONLY:chord_core> chord_warnings CUDA::cudart_static fmt::fmt-header-only
  ${CMAKE_DL_LIBS})
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL) # PyTorch has a CUDA runtime of its own

set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)
set_property(TARGET chord_program APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)
install(TARGETS _native chord_core DESTINATION chord_kernels)
install(TARGETS chord_program DESTINATION chord_kernels/${CMAKE_INSTALL_BINDIR})
chord_install_data(chord_kernels/${CMAKE_INSTALL_DATADIR})
install(FILES _chord_program.py _chord_standin.py chord_standin.pth DESTINATION .)
