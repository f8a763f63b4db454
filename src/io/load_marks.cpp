// A mark is a shared lock on one byte of the folder /dev, which is local on any machine. Nobody can
// lock a folder for writing, so the lock is in nobody's way. One on the file itself would be, and
// would go to the server of a network file system.

#include "io/load_marks.h"

#include <fcntl.h>

#include "io/machine.h"

namespace loadstone::io {
namespace {

struct flock lock_on(const File& file, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(file.identity_hash() >> 2U);
  lock.l_len = 1;
  return lock;
}

}  // namespace

LoadMarks::LoadMarks()
    : board_(Descriptor::open("/dev", O_RDONLY | O_DIRECTORY)), process_(process_id()) {}

// Closing would not end the locks while a forked child has the descriptor too.
LoadMarks::~LoadMarks() {
  struct flock all{};
  all.l_type = F_UNLCK;
  if (process_ == process_id()) fcntl(board_.get(), F_OFD_SETLK, &all);
}

void LoadMarks::mark(const File& file) const {
  struct flock lock = lock_on(file, F_RDLCK);
  fcntl(board_.get(), F_OFD_SETLK, &lock);
}

bool LoadMarks::is_marked_by_another(const File& file) const {
  struct flock lock = lock_on(file, F_WRLCK);
  return fcntl(board_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace loadstone::io
