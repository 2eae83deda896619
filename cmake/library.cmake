# Makes two libraries of the same objects: the one for users, and one in which the internals can be reached.

include(GNUInstallDirs)

add_library(kernlet ${objects})
add_library(kernlet::kernlet ALIAS kernlet)
target_compile_features(kernlet PUBLIC cxx_std_20)
target_include_directories(kernlet PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kernlet PRIVATE ${system_libraries})
if(KERNLET_SANITIZE)
  target_link_options(kernlet PUBLIC -fsanitize=${KERNLET_SANITIZE})
endif()

if(BUILD_SHARED_LIBS)
  target_compile_definitions(kernlet INTERFACE KERNLET_SHARED)
  # A C++ struct of options may grow in a minor release, which programs must be compiled again for.
  set_target_properties(kernlet PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(NOT APPLE AND NOT WIN32)
    # The pool's threads outlive a dlclose, so their code has to stay.
    target_link_options(kernlet PRIVATE LINKER:-z,nodelete "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")
  endif()
endif()

# For the tests, the Python module and the plugin.
add_library(kernlet_internal STATIC EXCLUDE_FROM_ALL ${objects})
target_link_libraries(kernlet_internal PUBLIC kernlet_options kernlet_json ${system_libraries})
