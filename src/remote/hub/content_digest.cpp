#include "remote/hub/content_digest.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/align.h"
#include "core/messages.h"
#include "core/stop.h"
#include "io/file.h"

namespace loadstone::remote {
namespace {

void require_hashed(int status) {
  if (status != 1) fail(ErrorCode::Unsupported, "OpenSSL cannot compute a file's hash");
}

}  // namespace

ContentDigest::ContentDigest(std::string_view like, std::uint64_t size) {
  constexpr std::size_t kSha1Digits = 40;
  const bool is_in_git = like.size() == kSha1Digits;
  require_hashed(
      context_ ? EVP_DigestInit_ex(context_.get(), is_in_git ? EVP_sha1() : EVP_sha256(), nullptr)
               : 0);
  const std::string preamble = fmt::format("blob {}{}", size, '\0');
  if (is_in_git) add(std::as_bytes(std::span(preamble)));
}

void ContentDigest::add(std::span<const std::byte> bytes) {
  require_hashed(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

std::string ContentDigest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  require_hashed(EVP_DigestFinal_ex(context_.get(), sum.data(), &length));
  return fmt::format("{:02x}", fmt::join(std::span(sum).first(length), ""));
}

void read_start_of(const Path& file, std::uint64_t most,
                   const std::function<void(std::span<const std::byte>)>& take) {
  const io::Descriptor opened(file, io::system::OpenFor::SequentialReading);
  std::vector<std::byte> buffer(std::min<std::uint64_t>(kMiB, most));
  for (std::uint64_t done = 0; opened && done < most;) {
    check_stop();
    const std::span piece = std::span(buffer).first(std::min<std::uint64_t>(kMiB, most - done));
    const std::int64_t got = io::system::read_at(opened.get(), done, piece);
    if (got <= 0) return;
    take(piece.first(got));
    done += got;
  }
}

std::string hash_of_file(const Path& file, std::string_view like) {
  const std::uint64_t size = io::File(file).size();
  ContentDigest digest(like, size);
  read_start_of(file, size, [&](std::span<const std::byte> piece) { digest.add(piece); });
  return digest.finish();
}

}  // namespace loadstone::remote
