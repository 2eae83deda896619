// Memory, files and forks, on Linux and macOS.

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include <atomic>
#include <cerrno>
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
  if (address == MAP_FAILED)
    throw OutOfMemory(text_of("cannot allocate ", bytes >> 20, " MiB: ", last_error()));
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

unsigned fork_generation() {
  static std::atomic<unsigned> generation{0};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace kernlet::os
