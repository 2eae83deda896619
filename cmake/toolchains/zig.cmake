# `zig c++`, from the ziglang package on PyPI, for the target that the including file names.
find_program(zig python-zig REQUIRED)
set(CMAKE_C_COMPILER "${zig}" cc -target ${zig_target})
set(CMAKE_CXX_COMPILER "${zig}" c++ -target ${zig_target})
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
# Zig's linker does not write the list of its inputs.
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_DIR}/zig-archiver.cmake")
