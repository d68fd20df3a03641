# From Python 3.12 on, the module uses the stable ABI.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/call.cpp binding/counters.cpp binding/launches.cpp binding/module.cpp binding/tensor.cpp)
target_link_libraries(_native PRIVATE chord_core)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL) # PyTorch has a CUDA runtime of its own

install(TARGETS _native DESTINATION chord_kernels)
install(FILES _chord_standin.py chord_standin.pth DESTINATION .)
install(TARGETS chord_program DESTINATION ${SKBUILD_SCRIPTS_DIR})
chord_install_data(${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_DATADIR})
