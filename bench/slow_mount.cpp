// A read-only FUSE view of a folder that is as slow as a disk of a given rate and latency:
//
//   bench_slow_mount FOLDER MEGABYTES_A_SECOND MILLISECONDS MOUNT_POINT [FUSE_OPTION...]

#define FUSE_USE_VERSION 31

#include <fcntl.h>
#include <fuse.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Requests wait out the latency side by side, and then take turns on one link.
struct Disk {
  std::string folder;
  double bytes_a_second;
  Seconds latency;
  std::mutex mutex{};
  std::chrono::time_point<Clock, Seconds> link_is_free{};

  void wait_for(std::size_t bytes) {
    const std::chrono::time_point<Clock, Seconds> asked = Clock::now();
    std::unique_lock lock(mutex);
    const auto end = link_is_free = std::max(link_is_free, asked + latency) +
                                    Seconds(static_cast<double>(bytes) / bytes_a_second);
    lock.unlock();
    std::this_thread::sleep_until(end);
  }
};

Disk& disk() { return *static_cast<Disk*>(fuse_get_context()->private_data); }

int result_of(ssize_t call) { return call < 0 ? -errno : static_cast<int>(call); }

fuse_operations operations() {
  fuse_operations all{};
  all.init = [](fuse_conn_info* connection, fuse_config* /*config*/) -> void* {
    connection->max_background = connection->congestion_threshold = 64;
    return &disk();
  };
  all.getattr = [](const char* path, struct stat* status, fuse_file_info* /*file*/) {
    return result_of(stat((disk().folder + path).c_str(), status));
  };
  all.open = [](const char* path, fuse_file_info* file) {
    const int fd = result_of(open((disk().folder + path).c_str(), O_RDONLY));
    file->fh = fd;
    return std::min(fd, 0);
  };
  all.read = [](const char* /*path*/, char* out, std::size_t size, off_t offset,
                fuse_file_info* file) {
    const int got = result_of(pread(static_cast<int>(file->fh), out, size, offset));
    disk().wait_for(size);
    return got;
  };
  all.release = [](const char* /*path*/, fuse_file_info* file) {
    return close(static_cast<int>(file->fh));
  };
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::cerr << "bench/slow_disk runs this program\n";
    return 2;
  }
  Disk slow{argv[1], std::stod(argv[2]) * 1e6, Seconds(std::stod(argv[3]) / 1e3)};
  const fuse_operations all = operations();
  return fuse_main(argc - 3, argv + 3, &all, &slow);
}
