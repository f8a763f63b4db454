#include "io/load_marks.h"

namespace loadstone::io {

LoadMarks::LoadMarks() : board_(system::open_mark_board()), process_(system::process_id()) {}

// Closing would not end the marks while a forked child has the descriptor too.
LoadMarks::~LoadMarks() {
  if (process_ == system::process_id()) system::remove_marks(board_.get());
}

void LoadMarks::mark(const File& file) const {
  system::post_mark(board_.get(), file.identity_hash());
}

bool LoadMarks::is_marked_by_another(const File& file) const {
  return system::has_mark_of_another(board_.get(), file.identity_hash());
}

}  // namespace loadstone::io
