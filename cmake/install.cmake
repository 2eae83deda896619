# The library and its headers, with what find_package and pkg-config need. The result can be moved.

include(CMakePackageConfigHelpers)

# What a C program must add to a static C++ library.
set(cxx_runtime "")
if(NOT BUILD_SHARED_LIBS)
  set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
  foreach(library IN LISTS cxx_runtime)
    target_link_libraries(kernlet INTERFACE $<INSTALL_INTERFACE:$<$<LINK_LANGUAGE:C>:${library}>>)
  endforeach()
endif()

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/kernlet")
install(TARGETS kernlet EXPORT kernlet)
install(DIRECTORY include/kernlet TYPE INCLUDE)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/kernlet")
install(EXPORT kernlet NAMESPACE kernlet:: FILE kernlet-targets.cmake DESTINATION "${package_folder}")
configure_file(cmake/kernlet-config.cmake.in kernlet-config.cmake @ONLY)
write_basic_package_version_file(kernlet-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/kernlet-config.cmake" "${PROJECT_BINARY_DIR}/kernlet-config-version.cmake"
  DESTINATION "${package_folder}")

file(RELATIVE_PATH headers_from_pc_file "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
if(BUILD_SHARED_LIBS)
  set(pc_flags -DKERNLET_SHARED)
else()
  list(TRANSFORM cxx_runtime PREPEND -l OUTPUT_VARIABLE pc_libraries)
  if(KERNLET_CUDA)
    list(PREPEND pc_libraries "-L\"${CUDAToolkit_LIBRARY_DIR}\"" -lcudart_static -lcublas -ldl -lrt)
  endif()
  list(APPEND pc_libraries -pthread)
  list(JOIN pc_libraries " " pc_libraries)
endif()
configure_file(cmake/kernlet.pc.in kernlet.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/kernlet.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
