#include "remote/hub/blob_writer.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <vector>

#include "core/align.h"
#include "core/messages.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/remote_source.h"
#include "remote/hub/cache.h"

namespace loadstone::remote {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartialSuffix = ".incomplete";
constexpr std::size_t kSha1Digits = 40;

void require_hashed(int status) {
  if (status != 1) fail(ErrorCode::Unsupported, "OpenSSL cannot compute a file's hash");
}

}  // namespace

BlobWriter::BlobWriter(fs::path blob, std::uint64_t size)
    : blob_(std::move(blob)),
      partial_(fmt::format("{}.{}{}", blob_.native(), io::unique_suffix(), kPartialSuffix)) {
  // Large files go by their SHA-256, and the others by git's name for them.
  const bool is_in_git = blob_.filename().native().size() == kSha1Digits;
  require_hashed(
      hash_ ? EVP_DigestInit_ex(hash_.get(), is_in_git ? EVP_sha1() : EVP_sha256(), nullptr) : 0);
  const std::string preamble = fmt::format("blob {}{}", size, '\0');
  if (is_in_git) digest(std::as_bytes(std::span(preamble)));

  make_folder_for(blob_);
  take_over_partial(size);
  file_ = io::Descriptor::open(partial_, O_WRONLY | O_CREAT);
  if (!file_) io::fail_system(partial_.native(), "create", errno);

  const io::File earlier(partial_);
  for (std::vector<std::byte> piece; done_ < earlier.size(); done_ += piece.size()) {
    if (io::StopScope::current().stop_requested()) fail(ErrorCode::Cancelled, "cancelled");
    piece.resize(std::min(kMiB, earlier.size() - done_));
    earlier.read(done_, piece);
    digest(piece);
  }
}

void BlobWriter::take_over_partial(std::uint64_t size) {
  std::uint64_t longest = 0;
  for (const std::string& name : io::list_folder(blob_.parent_path()).files) {
    if (!name.starts_with(blob_.filename().native()) || !name.ends_with(kPartialSuffix)) continue;
    const fs::path found = blob_.parent_path() / name;
    const std::uint64_t length = io::File(found).size();
    if (length <= longest || length > size) {
      io::remove_file(found);
    } else {
      io::move_file(found, partial_, true);
      longest = length;
    }
  }
}

void BlobWriter::digest(std::span<const std::byte> bytes) {
  require_hashed(EVP_DigestUpdate(hash_.get(), bytes.data(), bytes.size()));
}

void BlobWriter::append(std::span<const std::byte> bytes) {
  file_.write(blob_.native(), done_, bytes);
  digest(bytes);
  done_ += bytes.size();
}

bool BlobWriter::commit() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  require_hashed(EVP_DigestFinal_ex(hash_.get(), sum.data(), &length));
  if (fmt::format("{:02x}", fmt::join(std::span(sum).first(length), "")) !=
      blob_.filename().native()) {
    io::remove_file(partial_);
    return false;
  }
  file_.sync(blob_.native());
  io::move_file(partial_, blob_, true);
  return true;
}

}  // namespace loadstone::remote
