find_package(Threads REQUIRED)

if(KERNLET_BUILD_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()

# Sets `variable` to the folder of an installed Python package, or to nothing.
function(kernlet_find_python_package variable package)
  find_package(Python QUIET COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util; print(importlib.util.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${variable} "${folder}" PARENT_SCOPE)
endfunction()

add_library(kernlet_json INTERFACE)
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 QUIET)
endif()
if(TARGET nlohmann_json::nlohmann_json)
  target_link_libraries(kernlet_json INTERFACE nlohmann_json::nlohmann_json)
else()
  kernlet_find_python_package(json_package nlohmann_json)
  if(NOT json_package)
    message(FATAL_ERROR "nlohmann/json is missing: install nlohmann-json3-dev, or run `pip install nlohmann-json`")
  endif()
  target_include_directories(kernlet_json SYSTEM INTERFACE "${json_package}/include")
endif()
