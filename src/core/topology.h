#pragma once

#include <filesystem>
#include <span>

namespace kernlet {

// Both read proc/ and sys/ under `root`, which tests point at a folder of their own.

// How many physical cores `cpus` sit on.
int physical_cores(std::span<const int> cpus, const std::filesystem::path& root = "/");

// The same, held to the tightest cgroup CPU quota above this process.
int usable_cores(std::span<const int> cpus, const std::filesystem::path& root = "/");

}  // namespace kernlet
