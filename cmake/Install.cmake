include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/chord)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/chordConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS chord EXPORT chord)
install(TARGETS chord_program)
install(DIRECTORY src/kernels/include/ TYPE INCLUDE)
install(EXPORT chord NAMESPACE chord:: FILE chordConfig.cmake DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/chordConfigVersion.cmake DESTINATION ${package_dir})
install(DIRECTORY configs peers tables DESTINATION ${CMAKE_INSTALL_DATADIR}/chord 
  PATTERN ".*" EXCLUDE PATTERN __pycache__ EXCLUDE)
