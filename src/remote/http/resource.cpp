#include "remote/http/resource.h"

#include <algorithm>
#include <cstring>

#include "core/align.h"
#include "core/messages.h"
#include "io/system/system.h"
#include "remote/http/headers.h"

namespace loadstone::remote {
namespace {

/// An attempt that brings this much does not count against the retries.
constexpr std::size_t kProgressBytes = 32 * kKiB;
constexpr int kMostRenewals = 2;

/// Services refuse an expired URL with many statuses: 400, 401, 403, 410, and GitHub's own 618. A
/// 404 can mean that only for a file that was there before.
bool may_have_expired(const Response& response, bool was_opened) {
  return response.status == 404 ? was_opened : response.status >= 400 && response.status != 416;
}

ServedRange checked_range(const Response& response) {
  if (const std::optional<ServedRange> served = served_range(response)) return *served;
  throw Setback{fmt::format("the server's range, {}, makes no sense or does not fit its length",
                            in_quotes(response.header("content-range")))};
}

void require_memory_for(const std::string& name, std::uint64_t size) {
  if (size <= io::system::available_memory().value_or(size)) return;
  fail(ErrorCode::OutOfMemory,
       "{}: the server ignores ranges, and there is no memory to hold {} bytes of it; download it "
       "first",
       name, grouped(size));
}

}  // namespace

std::string Resource::version() const {
  const std::lock_guard lock(mutex_);
  const Version seen = version_.value_or(Version{});
  return fmt::format("{} bytes, ETag {}, modified {}", seen.size.value_or(0), seen.etag,
                     seen.modified);
}

std::optional<std::uint64_t> Resource::size() const {
  const std::lock_guard lock(mutex_);
  return version_ ? version_->size : std::nullopt;
}

Response Resource::send(std::optional<io::ByteRange> range, const Receiver& receiver) {
  std::unique_lock lock(mutex_);
  const std::optional<Request> remembered = last_good_;
  lock.unlock();
  Request request = remembered ? *remembered : route_.find("");
  for (int renewals = 0;; ++renewals) {
    request.range = range;
    Response response = client_->send(name_, request, receiver);
    const bool is_refused = may_have_expired(response, size().has_value());
    if (is_refused && renewals < kMostRenewals) {
      Request fresh = route_.find(request.url);
      if (fresh.url != request.url) {
        request = std::move(fresh);
        continue;
      }
    }
    if (is_refused && route_.last_resort && route_.last_resort->url != request.url) {
      request = *route_.last_resort;
      renewals = kMostRenewals;
      continue;
    }
    if (!is_refused) {
      aim_at(request, response.url);
      lock.lock();
      last_good_ = request;
      lock.unlock();
    }
    if (response.is_success() || response.status == 416) return response;
    if (response.status == 404 && size()) {
      fail(ErrorCode::FileChanged, "{}: removed from the server since it was opened", name_);
    }
    route_.refuse(name_, response);
  }
}

void Resource::check_version(const Response& response, std::optional<std::uint64_t> size) {
  const std::string encoding = response.header("content-encoding");
  if (!encoding.empty() && encoding != "identity") {
    fail(ErrorCode::Unsupported,
         "{}: the server sends it as {} though asked not to; download it first", name_,
         in_quotes(encoding));
  }
  Version now{size, response.header("etag"), response.header("last-modified")};
  if (now.etag.starts_with("W/")) now.etag.erase(0, 2);
  const std::lock_guard lock(mutex_);
  if (!version_) version_ = now;
  if (!version_->size) version_->size = size;
  const auto differ = [](const std::string& a, const std::string& b) {
    return !a.empty() && !b.empty() && a != b;
  };
  const bool has_etags = !now.etag.empty() && !version_->etag.empty();
  const bool is_other =
      has_etags ? now.etag != version_->etag : differ(now.modified, version_->modified);
  if ((size && size != version_->size) || (is_other && !route_.is_immutable)) {
    fail(ErrorCode::FileChanged, "{}: changed on the server since it was opened; open it again",
         name_);
  }
}

std::optional<std::size_t> Resource::fetch_range(std::uint64_t offset, std::span<std::byte> out) {
  Retrier retrier = client_->retrier(name_);
  std::size_t done = 0;
  bool ignores_ranges = false;
  const auto attempt = [&] {
    const std::size_t before = done;
    std::uint64_t promised = 0;
    const auto begin = [&](const Response& response) {
      ignores_ranges = response.status != 206;
      if (ignores_ranges) return check_version(response, response.number("content-length"));
      const auto [range, total] = checked_range(response);
      check_version(response, total);
      if (range.offset != offset + done) {
        throw Setback{fmt::format("the server sent the wrong range: from byte {}, not from {}",
                                  grouped(range.offset), grouped(offset + done))};
      }
      promised = range.size;
      out = out.first(std::min<std::uint64_t>(out.size(), total - offset));
    };
    const auto take = [&](std::string_view bytes) {
      if (ignores_ranges) return false;
      if (bytes.size() > promised - (done - before)) {
        fail(ErrorCode::Network, "{}: the server sent more than its range holds", name_);
      }
      const std::size_t count = std::min(bytes.size(), out.size() - done);
      std::memcpy(out.data() + done, bytes.data(), count);
      done += count;
      if (done - before >= kProgressBytes) retrier.forgive();
      return count == bytes.size();
    };
    const Response response = send(io::ByteRange{offset + done, out.size() - done}, {begin, take});
    if (response.status == 416) {
      // At opening the file is empty, or else its server refuses a range that passes the end.
      if (size()) check_version({}, 0);
      ignores_ranges = true;
    }
    if (!ignores_ranges && done < out.size() && done - before < kProgressBytes) {
      throw Setback{"the server's body ends early"};
    }
  };
  while (done < out.size() && !ignores_ranges) retrier.run(attempt);
  return ignores_ranges ? std::nullopt : std::optional(done);
}

std::string Resource::fetch_start(std::uint64_t count) {
  return client_->retrier(name_).run([&] {
    std::string bytes;
    const auto begin = [&](const Response& response) {
      if (response.status != 200)
        throw Setback{fmt::format("the server answered {}", response.status)};
      check_version(response, response.number("content-length"));
    };
    const auto take = [&](std::string_view more) {
      if (bytes.size() >= count) return false;
      if (bytes.size() + more.size() > bytes.capacity()) {
        const std::uint64_t room = size() ? std::min(count, *size()) : 2 * bytes.size();
        require_memory_for(name_, room);
        bytes.reserve(room + kMiB);
      }
      bytes.append(more);
      return true;
    };
    const Response response = send(std::nullopt, {begin, take});
    if (!response.is_success()) route_.refuse(name_, response);
    if (bytes.size() < std::min(count, size().value_or(0)))
      throw Setback{"the server's body ends early"};
    if (!size()) check_version(response, bytes.size());
    return bytes;
  });
}

}  // namespace loadstone::remote
