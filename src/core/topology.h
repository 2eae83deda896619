#pragma once

#include <filesystem>
#include <optional>
#include <span>

namespace kernlet {

// What Linux says of a machine in proc/ and sys/ under `root`, which tests point at a folder of their own.

// How many physical cores the fast ones of `cpus` sit on, held to the tightest cgroup CPU quota above this
// process.
int usable_cores(std::span<const int> cpus, const std::filesystem::path& root = "/");

// The bytes that can be taken without swapping or passing a cgroup's limit, if the system says.
std::optional<int64_t> available_memory(const std::filesystem::path& root = "/");

}  // namespace kernlet
