#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

namespace kernlet {

// All read proc/ and sys/ under `root`, which tests point at a folder of their own.

// How many physical cores `cpus` sit on.
int physical_cores(std::span<const int> cpus, const std::filesystem::path& root = "/");

// The same, held to the tightest cgroup CPU quota above this process.
int usable_cores(std::span<const int> cpus, const std::filesystem::path& root = "/");

// The bytes that can be taken without swapping or passing a cgroup's limit, if the system says.
std::optional<int64_t> available_memory(const std::filesystem::path& root = "/");

// Throws if that is less than `bytes`.
void require_memory(int64_t bytes, std::string_view subject, std::string_view remedy);

}  // namespace kernlet
