# A conda prefix has the headers in the first folder, and a release archive in the second.
find_path(onnxruntime_headers onnxruntime_ep_c_api.h NO_CACHE NO_DEFAULT_PATH
  PATHS "${ONNXRUNTIME_ROOT}" PATH_SUFFIXES include/onnxruntime/core/session include include/onnxruntime)
if(NOT onnxruntime_headers)
  message(FATAL_ERROR "ONNXRUNTIME_ROOT is ${ONNXRUNTIME_ROOT}, which has no headers of ONNX Runtime 1.24 or later")
endif()

file(GLOB_RECURSE plugin_sources CONFIGURE_DEPENDS *.cc)
add_library(kernlet_onnx MODULE ${plugin_sources})
target_include_directories(kernlet_onnx SYSTEM PRIVATE "${onnxruntime_headers}")
target_link_libraries(kernlet_onnx PRIVATE kernlet_internal)

if(SKBUILD)
  install(TARGETS kernlet_onnx LIBRARY DESTINATION kernlet)
elseif(KERNLET_BUILD_PYTHON)
  set_target_properties(kernlet_onnx PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/kernlet")
endif()
