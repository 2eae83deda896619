set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos)
# Zig takes the name of a CPU where other compilers take a version of the architecture.
set(KERNLET_ARM_BASELINE -mcpu=apple_m1)
include("${CMAKE_CURRENT_LIST_DIR}/zig.cmake")
# CMake insists on this tool, which only installing a shared library would call.
find_program(CMAKE_INSTALL_NAME_TOOL false)
# Zig's <float.h> defines nothing if <cmath> came first, and GoogleTest needs these.
set(CMAKE_CXX_FLAGS_INIT "-DFLT_MAX=__FLT_MAX__ -DDBL_MAX=__DBL_MAX__")
