#include "core/topology.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "core/require.h"

namespace kernlet {
namespace {

namespace fs = std::filesystem;

class Topology : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }

  int cores(const std::vector<int>& cpus = {0, 1, 2, 3, 4, 5, 6, 7}) const {
    return usable_cores(cpus, root_);
  }
  std::optional<int64_t> memory() const { return available_memory(root_); }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / text_of("kernlet-topology-", getpid());
};

TEST_F(Topology, AContainersQuotaLimitsTheThreads) {
  write("proc/self/cgroup", "0::/");
  write("sys/fs/cgroup/cpu.max", "max 100000");
  EXPECT_EQ(cores(), 8);
  write("sys/fs/cgroup/cpu.max", "400000 100000");
  EXPECT_EQ(cores(), 4);
  write("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(cores(), 1);
}

TEST_F(Topology, AvailableMemoryIsTheLeastOfTheMachinesAndItsGroups) {
  EXPECT_EQ(memory(), std::nullopt);
  write("proc/meminfo", "MemTotal:  900 kB\nMemFree:  1 kB\nMemAvailable:  100 kB");
  write("proc/self/cgroup", "0::/pod/app");
  write("sys/fs/cgroup/pod/app/memory.max", "max");
  EXPECT_EQ(memory(), 102400);
  write("sys/fs/cgroup/pod/memory.max", "50000");
  write("sys/fs/cgroup/pod/memory.stat", "file 40000\nanon 8000");
  EXPECT_EQ(memory(), 42000);
  write("proc/self/cgroup", "4:cpu:/pod\n3:memory:/job");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000");
  write("sys/fs/cgroup/memory/job/memory.stat", "rss 1\ntotal_rss 2000");
  EXPECT_EQ(memory(), 5000);
}

TEST_F(Topology, TheTightestAncestorCounts) {
  write("proc/self/cgroup", "0::/pod/app");
  write("sys/fs/cgroup/pod/cpu.max", "300000 100000");
  write("sys/fs/cgroup/pod/app/cpu.max", "600000 100000");
  EXPECT_EQ(cores(), 3);
}

TEST_F(Topology, Version1IsReadToo) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cores(), 8);
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(cores(), 2);
}

TEST_F(Topology, SiblingsAreOneCoreAndOnlyAllowedCpusCount) {
  for (int cpu = 0; cpu < 8; ++cpu) {
    write(text_of("sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"),
          text_of(cpu % 4, ',', cpu % 4 + 4));
  }
  EXPECT_EQ(cores(), 4);
  EXPECT_EQ(cores({0, 1, 4}), 2);
}

TEST_F(Topology, LittleCoresAreLeftOutUnlessTheyAreAllThatIsAllowed) {
  for (int cpu = 0; const int capacity : {400, 400, 400, 400, 780, 780, 780, 1024})
    write(text_of("sys/devices/system/cpu/cpu", cpu++, "/cpu_capacity"), text_of(capacity));
  EXPECT_EQ(cores(), 4);
  EXPECT_EQ(cores({0, 1, 2}), 3);
  EXPECT_EQ(cores({0, 1, 4}), 1);
}

TEST_F(Topology, SoAreIntelsEfficiencyCores) {
  write("sys/devices/cpu_atom/cpus", "2-5,7");
  EXPECT_EQ(cores(), 3);
  EXPECT_EQ(cores({4, 7}), 2);
}

}  // namespace
}  // namespace kernlet
