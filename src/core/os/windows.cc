// Memory, files, cores and caches on Windows.

#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <algorithm>
#include <system_error>

#include "core/os.h"
#include "core/require.h"

namespace kernlet::os {
namespace {

std::string last_error() { return std::system_category().message(static_cast<int>(GetLastError())); }

struct Handle {
  HANDLE value;
  ~Handle() {
    if (value != nullptr && value != INVALID_HANDLE_VALUE) CloseHandle(value);
  }
};

// Visits the records of one kind, which differ in length. The buffer is not from `new`, since kernels ask for
// the caches and may not allocate.
template <class Visit>
void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind, Visit visit) {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &bytes);
  auto* records = static_cast<char*>(VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
  if (records == nullptr) return;
  if (GetLogicalProcessorInformationEx(kind, reinterpret_cast<Record*>(records), &bytes) == 0) bytes = 0;
  for (DWORD offset = 0; offset < bytes;) {
    const auto& record = *reinterpret_cast<const Record*>(records + offset);
    visit(record);
    offset += record.Size;
  }
  VirtualFree(records, 0, MEM_RELEASE);
}

int64_t largest_cache_bytes(int lowest_level, int highest_level) {
  int64_t largest = 0;
  for_each_record(RelationCache, [&](const auto& record) {
    const CACHE_RELATIONSHIP& cache = record.Cache;
    const bool serves_first_cpu = cache.GroupMask.Group == 0 && (cache.GroupMask.Mask & 1) != 0;
    if (serves_first_cpu && cache.Level >= lowest_level && cache.Level <= highest_level)
      largest = std::max<int64_t>(largest, cache.CacheSize);
  });
  return largest;
}

}  // namespace

// Large pages need a privilege that users lack.
std::shared_ptr<std::byte> allocate_pages(size_t bytes, bool /*huge*/) {
  void* address = VirtualAlloc(nullptr, std::max<size_t>(bytes, 1), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (address == nullptr) throw OutOfMemory(text_of("cannot allocate ", bytes >> 20, " MiB: ", last_error()));
  return {static_cast<std::byte*>(address), [](std::byte* first) { VirtualFree(first, 0, MEM_RELEASE); }};
}

std::shared_ptr<std::byte> allocate_guarded(size_t bytes) {
  SYSTEM_INFO system{};
  GetSystemInfo(&system);
  const size_t page = system.dwPageSize, usable = (bytes + page - 1) / page * page;
  const auto pages = allocate_pages(usable + page, false);
  DWORD before = 0;
  if (VirtualProtect(pages.get() + usable, page, PAGE_NOACCESS, &before) == 0)
    fail("cannot set a guard page: ", last_error());
  return {pages, pages.get() + usable - bytes};
}

void trim_heap() {}

MappedFile::MappedFile(const std::filesystem::path& path) {
  // With backup semantics a folder opens too, and can be refused for what it is.
  const Handle file{CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                                OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr)};
  if (file.value == INVALID_HANDLE_VALUE) fail("cannot open the file: ", last_error());
  require(GetFileType(file.value) == FILE_TYPE_DISK, "not a regular file");
  BY_HANDLE_FILE_INFORMATION status{};
  if (GetFileInformationByHandle(file.value, &status) == 0) fail("cannot open the file: ", last_error());
  require((status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0, "not a regular file");
  size_ = size_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
  require(size_ > 0, "the file is empty");
  const Handle mapping{CreateFileMappingW(file.value, nullptr, PAGE_READONLY, 0, 0, nullptr)};
  void* address = mapping.value == nullptr ? nullptr : MapViewOfFile(mapping.value, FILE_MAP_READ, 0, 0, 0);
  if (address == nullptr) fail("cannot map the file: ", last_error());
  data_ = {static_cast<std::byte*>(address), [](std::byte* first) { UnmapViewOfFile(first); }};
}

// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::release(std::span<const std::byte> part) const {
  VirtualUnlock(data_.get() + (part.data() - data_.get()), part.size());
}

// Threads are left to the scheduler.
std::vector<int> allowed_cpus() { return {}; }
int current_cpu() { return -1; }
void pin(std::thread& /*thread*/, int /*cpu*/) {}

int performance_cores() {
  // The mask is of one group of up to 64 CPUs, so it is followed only where there is no other.
  DWORD_PTR allowed = 0, present = 0;
  if (GetActiveProcessorGroupCount() > 1 ||
      GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) == 0)
    allowed = ~DWORD_PTR{0};
  // A higher class is a faster core.
  int best_class = 0, cores = 0;
  for_each_record(RelationProcessorCore, [&](const auto& record) {
    const PROCESSOR_RELATIONSHIP& core = record.Processor;
    if ((core.GroupMask[0].Mask & allowed) == 0 || core.EfficiencyClass < best_class) return;
    cores = core.EfficiencyClass > best_class ? 1 : cores + 1;
    best_class = core.EfficiencyClass;
  });
  return cores;
}

// What can still be committed, which is when VirtualAlloc fails.
std::optional<int64_t> available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  if (GlobalMemoryStatusEx(&status) == 0) return {};
  return static_cast<int64_t>(std::min(status.ullAvailPageFile, status.ullTotalPhys));
}

// Windows on Arm gets the base variant.
ArmFeatures arm_features() { return {}; }

int64_t l2_cache_bytes() { return largest_cache_bytes(2, 2); }

int64_t last_level_cache_bytes() { return largest_cache_bytes(1, 4); }

unsigned fork_generation() { return 0; }

}  // namespace kernlet::os
