#include "remote/hub/blob_writer.h"

#include <cerrno>

#include "io/folder.h"
#include "remote/hub/cache.h"
#include "remote/hub/partial_files.h"

namespace loadstone::remote {

BlobWriter::BlobWriter(BlobTarget target, std::uint64_t size)
    : target_(std::move(target)),
      size_(size),
      partial_(new_partial_name(target_.partial_stem)),
      digest_(target_.hash, size) {
  make_folder_for(target_.path);
  open_partial();
}

BlobWriter::~BlobWriter() { abandon_partial_file(partial_); }

void BlobWriter::open_partial() {
  file_ = io::Descriptor(partial_, io::system::OpenFor::WritingOrCreating);
  if (!file_) io::fail_system(target_.path.text(), "create", errno);
}

void BlobWriter::resume() {
  for (const PartialFile& other : find_partial_files(target_.partial_stem)) {
    if (done_ != 0 || other.size == 0 || other.size > size_) {
      if (other.is_abandoned) io::discard_tree(other.path);
    } else if (other.is_abandoned && take_over_partial_file(other.path, partial_)) {
      open_partial();
      read_start_of(partial_, other.size, [&](std::span<const std::byte> piece) {
        digest_.add(piece);
        done_ += piece.size();
      });
    } else {
      read_start_of(other.path, other.size,
                    [&](std::span<const std::byte> piece) { append(piece); });
    }
  }
}

void BlobWriter::append(std::span<const std::byte> bytes) {
  file_.write(target_.path.text(), done_, bytes);
  digest_.add(bytes);
  done_ += bytes.size();
}

bool BlobWriter::commit() {
  if (digest_.finish() != target_.hash) {
    io::remove_file(partial_);
    return false;
  }
  file_.sync(target_.path.text());
  io::move_file(partial_, target_.path, target_.may_replace);
  return true;
}

}  // namespace loadstone::remote
