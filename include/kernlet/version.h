#pragma once

/// The one place that it is written: CMake and the Python package read it from here.
#define KERNLET_VERSION "0.1.0"
