#pragma once

#include "io/descriptor.h"
#include "io/file.h"

namespace loadstone::io {

/// Tells other loads on this machine, in any process, which files this one is getting from a disk.
/// It changes no file, makes nobody wait, and ends with its process.
class LoadMarks {
 public:
  LoadMarks();
  LoadMarks(const LoadMarks&) = delete;
  LoadMarks& operator=(const LoadMarks&) = delete;
  ~LoadMarks();

  void mark(const File& file) const;
  /// False where the system cannot tell.
  bool is_marked_by_another(const File& file) const;

 private:
  Descriptor board_;
  std::int64_t process_;
};

}  // namespace loadstone::io
