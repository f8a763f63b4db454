// Amazon's S3, and the services that speak its protocol.

#include <re2/re2.h>

#include "core/messages.h"
#include "remote/aws/bucket.h"
#include "remote/aws/xml.h"
#include "remote/http/url.h"
#include "remote/stores/remote_store.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {
namespace {

constexpr int kMostPages = 100;  // Of 1,000 keys.

// Of the body only the code is shown, since the rest can quote the request and its key.
void refuse_as_s3(std::string_view place, const Response& response, const aws::Identity& identity) {
  const std::string code = aws::error_code_in(response.body);
  const std::string answer = code.empty() ? std::to_string(response.status) : in_quotes(code);
  if (response.status == 404) {
    fail(ErrorCode::FileNotFound, "{}: there is no such {}", place,
         code == "NoSuchBucket" ? "bucket" : "key, and nothing under it");
  }
  if (aws::refuses_addressing_by_path(code)) {
    fail(ErrorCode::Network,
         "{}: S3 answered {}: it wants the bucket in the host's name; check the profile's "
         "addressing_style, and that the endpoint is a name rather than an IP address",
         place, answer);
  }
  if (response.status == 401 || response.status == 403 || response.status == 400) {
    fail(ErrorCode::AccessDenied, "{}: access denied: S3 answered {}; {}", place, answer,
         identity.explanation);
  }
  fail(ErrorCode::Network, "{}: S3 answered {}; check AWS_REGION and the endpoint", place, answer);
}

class S3Store final : public RemoteStore {
 public:
  S3Store(const std::string& bucket, aws::Config config)
      : RemoteStore("s3://" + bucket, config.http_settings()),
        name_(bucket),
        config_(std::move(config)) {}

  bool exists(const Path& path) const override {
    const std::shared_ptr<aws::KeyCache>& keys = bucket().identity.keys;
    if (RemoteStore::exists(path)) return true;
    if (keys) keys->current();  // Keys that cannot be renewed must not pass for a missing file.
    return false;
  }

  bool is_folder(const Path& path) const override {
    const std::string prefix = prefix_of(path);
    if (key_of(path) == prefix) return true;
    if (exists(path)) return false;
    const Response answer = client().ask(path.text(), list_request(prefix, ""));
    const auto page = answer.is_success() ? aws::listing_page_in(answer.body) : std::nullopt;
    // Some tools mark a folder with an empty object of the prefix's own name.
    return page && std::ranges::any_of(page->keys, [&](const auto& key) { return key != prefix; });
  }

  io::FolderListing list(const Path& folder) const override {
    const std::string prefix = prefix_of(folder);
    std::vector<std::string> keys;
    std::string token;
    for (int pages = 0; pages < kMostPages; ++pages) {
      const Response answer = client().ask(folder.text(), list_request(prefix, token));
      if (!answer.is_success()) refuse_as_s3(folder.text(), answer, bucket().identity);
      std::optional<aws::ListingPage> page = aws::listing_page_in(answer.body);
      if (!page) {
        fail(ErrorCode::Network, "{}: the answer is no listing of a bucket; check the endpoint",
             folder.text());
      }
      std::ranges::move(page->keys, std::back_inserter(keys));
      token = page->continuation_token;
      if (token.empty()) return listing_under(prefix, keys);
    }
    fail(ErrorCode::Unsupported, "{}: it holds over {} keys; name the file to open", folder.text(),
         grouped(keys.size()));
  }

 private:
  Request list_request(const std::string& prefix, const std::string& token) const {
    return bucket().request(fmt::format(
        "?{}delimiter=%2F&list-type=2&prefix={}",
        token.empty() ? "" : "continuation-token=" + encoded(token) + "&", encoded(prefix)));
  }

  Route route_to(const Path& path) const override {
    return {[request = bucket().request(encoded_path(key_of(path)))](const std::string&) {
              return request;
            },
            [identity = bucket().identity](std::string_view place, const Response& response) {
              refuse_as_s3(place, response, identity);
            }};
  }

  const aws::Bucket& bucket() const {
    const auto lock = lock_stoppably(bucket_mutex_);
    if (!bucket_) bucket_ = aws::Bucket::find(name_, config_, client());
    return *bucket_;
  }

  const std::string name_;
  const aws::Config config_;
  mutable std::mutex bucket_mutex_;
  mutable std::optional<aws::Bucket> bucket_;
};

}  // namespace

io::Place s3_place(const std::string& location) {
  const std::string bucket = location.substr(0, location.find('/'));
  if (!RE2::FullMatch(bucket, R"(\w[\w.-]*)")) {
    fail(ErrorCode::InvalidArgument,
         "write s3://bucket/key, with any credentials in the AWS_* variables or in a profile");
  }
  return {std::make_shared<S3Store>(bucket, aws::Config::read()), "s3://" + location};
}

}  // namespace loadstone::remote
