#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "core/os.h"
#include "core/require.h"

namespace kernlet::os {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

size_t page_bytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::string last_error() { return std::generic_category().message(errno); }

std::shared_ptr<std::byte> own_mapping(void* address, size_t bytes) {
  return {static_cast<std::byte*>(address), [bytes](std::byte* first) { munmap(first, bytes); }};
}

std::shared_ptr<std::byte> map_anonymous(size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail("cannot allocate ", bytes >> 20, " MiB: ", last_error());
  return own_mapping(address, bytes);
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

std::shared_ptr<std::byte> allocate_pages(size_t bytes, bool huge) {
  if (!huge || bytes < kHugePageBytes) return map_anonymous(std::max<size_t>(bytes, 1));
  const auto mapping = map_anonymous(bytes + kHugePageBytes);
  std::byte* aligned = mapping.get() + (-reinterpret_cast<uintptr_t>(mapping.get()) & (kHugePageBytes - 1));
#if defined(MADV_HUGEPAGE)
  madvise(aligned, bytes, MADV_HUGEPAGE);
#endif
  return {mapping, aligned};
}

std::shared_ptr<std::byte> allocate_guarded(size_t bytes) {
  const size_t page = page_bytes();
  const size_t usable = (bytes + page - 1) / page * page;
  const auto mapping = map_anonymous(usable + page);
  if (mprotect(mapping.get() + usable, page, PROT_NONE) != 0) fail("cannot set a guard page: ", last_error());
  return {mapping, mapping.get() + usable - bytes};
}

void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  // O_NONBLOCK, or opening a pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("cannot open the file: ", last_error());
  require(S_ISREG(status.st_mode), "not a regular file");
  require(status.st_size > 0, "the file is empty");
  size_ = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail("cannot map the file: ", last_error());
  data_ = own_mapping(address, size_);
}

void MappedFile::release(std::span<const std::byte> part) const {
  // A read may map a whole huge page's worth of its neighbours, so step back over those too.
  const auto offset = static_cast<size_t>(part.data() - data_.get());
  const size_t first = offset / kHugePageBytes * kHugePageBytes;
  madvise(data_.get() + first, offset + part.size() - first, MADV_DONTNEED);
}

#if defined(__linux__)

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int current_cpu() { return sched_getcpu(); }

void pin(std::thread& thread, int cpu) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(cpu, &mask);
  pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
}

#else

std::vector<int> allowed_cpus() { return {}; }
int current_cpu() { return -1; }
void pin(std::thread&, int) {}

#endif

int64_t l2_cache_bytes() {
#if defined(_SC_LEVEL2_CACHE_SIZE)
  return std::max<int64_t>(0, sysconf(_SC_LEVEL2_CACHE_SIZE));
#else
  return 0;
#endif
}

// Not sysconf, which adds up all the caches of an AMD socket. Nor a stream, since kernels may not allocate.
int64_t last_level_cache_bytes() {
  int64_t largest = 0;
  for (int index = 0;; ++index) {
    char path[64], kilobytes[24] = {};
    std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return largest;
    if (read(file, kilobytes, sizeof kilobytes - 1) > 0)
      largest = std::max<int64_t>(largest, std::strtoll(kilobytes, nullptr, 10) << 10);
    close(file);
  }
}

unsigned fork_generation() {
  static std::atomic<unsigned> generation{0};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace kernlet::os
