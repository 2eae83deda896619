#pragma once

// Marks what the shared library exports. A static Kernlet exports nothing from the library that it is linked
// into. CMake and pkg-config define KERNLET_SHARED for their users.
#if !defined(KERNLET_SHARED)
#define KERNLET_API
#elif !defined(_WIN32)
#define KERNLET_API __attribute__((visibility("default")))
#elif defined(KERNLET_BUILDING)
#define KERNLET_API __declspec(dllexport)
#else
#define KERNLET_API __declspec(dllimport)
#endif
