# Writes the checkout's revision to OUTPUT, touching the file only when that has changed.
# An unpacked sdist may lie inside some other checkout.
if(EXISTS "${SOURCE}/.git")
  execute_process(COMMAND "${GIT}" -C "${SOURCE}" describe --always --dirty --abbrev=12
    OUTPUT_VARIABLE revision OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT revision)
  set(revision unknown)
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT "#define KERNLET_REVISION \"${revision}\"\n")
