// Amazon's S3, and the services that speak its protocol.

#include <re2/re2.h>

#include "core/messages.h"
#include "io/machine.h"
#include "remote/http/url.h"
#include "remote/stores/remote_store.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {
namespace {

namespace fs = std::filesystem;

constexpr int kMostPages = 100;  // Of 1,000 keys.

std::string without_entities(std::string text) {
  RE2::GlobalReplace(&text, "&quot;|&#34;", "\"");
  RE2::GlobalReplace(&text, "&apos;|&#39;", "'");
  RE2::GlobalReplace(&text, "&lt;", "<");
  RE2::GlobalReplace(&text, "&gt;", ">");
  RE2::GlobalReplace(&text, "&amp;", "&");
  return text;
}

/// The texts of the elements whose names match.
std::vector<std::string> elements(const std::string& xml, const std::string& name) {
  const RE2 element("<(?:" + name + ")>([^<]*)</", RE2::Latin1);
  re2::StringPiece rest(xml);
  std::vector<std::string> texts;
  for (std::string text; RE2::FindAndConsume(&rest, element, &text);) {
    texts.push_back(without_entities(text));
  }
  return texts;
}

// Of the body only the code is shown, since the rest can quote the request and its key.
void refuse_as_s3(std::string_view place, const Response& response, bool is_signed) {
  const std::vector<std::string> codes = elements(response.body, "Code");
  const std::string code =
      codes.empty() ? std::to_string(response.status) : in_quotes(codes.front());
  if (response.status == 404) {
    fail(ErrorCode::FileNotFound, "{}: there is no such {}", place,
         code == "\"NoSuchBucket\"" ? "bucket" : "key, and nothing under it");
  }
  if (response.status == 401 || response.status == 403 || response.status == 400) {
    fail(ErrorCode::AccessDenied, "{}: access denied: S3 answered {}; {}", place, code,
         is_signed ? "check the key, the AWS_* credentials and AWS_REGION"
                   : "check the key, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  fail(ErrorCode::Network, "{}: S3 answered {}; check AWS_REGION and the endpoint", place, code);
}

class S3Store final : public RemoteStore {
 public:
  explicit S3Store(const std::string& bucket)
      : RemoteStore("s3://" + bucket, HttpSettings::from_environment(nullptr, "AWS_CA_BUNDLE")),
        bucket_(bucket) {}

  bool is_folder(const fs::path& path) const override {
    if (key_of(path) == prefix_of(path)) return true;
    if (exists(path)) return false;
    const Response page = client().ask(path.native(), list_request(prefix_of(path), ""));
    return page.is_success() && !keys_in(page, prefix_of(path)).empty();
  }

  io::FolderListing list(const fs::path& folder) const override {
    const std::string prefix = prefix_of(folder);
    std::vector<std::string> keys;
    std::string token;
    for (int pages = 0; pages < kMostPages; ++pages) {
      const Response page = client().ask(folder.native(), list_request(prefix, token));
      if (!page.is_success())
        refuse_as_s3(folder.native(), page, !bucket().credentials.user.empty());
      std::ranges::move(keys_in(page, prefix), std::back_inserter(keys));
      const std::vector<std::string> next = elements(page.body, "NextContinuationToken");
      if (next.empty() || next.front().empty()) return listing_under(prefix, keys);
      token = next.front();
    }
    fail(ErrorCode::Unsupported, "{}: it holds over {} keys; name the file to open",
         folder.native(), grouped(keys.size()));
  }

 private:
  static std::vector<std::string> keys_in(const Response& page, const std::string& prefix) {
    std::vector<std::string> keys = elements(page.body, "Key|Prefix");
    std::erase(keys, prefix);  // The answer repeats the question.
    return keys;
  }

  // libcurl before 8.3 signs a query as it is given, so it is sorted and encoded here.
  Request list_request(const std::string& prefix, const std::string& token) const {
    Request request = bucket();
    request.url += fmt::format("/?{}delimiter=%2F&list-type=2&prefix={}",
                               token.empty() ? "" : "continuation-token=" + encoded(token) + "&",
                               encoded(prefix));
    return request;
  }

  Route route_to(const fs::path& path) const override {
    Request request = bucket();
    request.url += '/' + encoded_path(key_of(path));
    return {[request](const std::string&) { return request; },
            [is_signed = !request.credentials.user.empty()](std::string_view place,
                                                            const Response& response) {
              refuse_as_s3(place, response, is_signed);
            }};
  }

  Request bucket() const {
    const std::lock_guard lock(bucket_mutex_);
    if (!bucket_request_) bucket_request_ = find_bucket();
    return *bucket_request_;
  }

  Request find_bucket() const {
    const auto endpoint = io::variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    const auto given_region = io::variable({"AWS_REGION", "AWS_DEFAULT_REGION"});
    std::string region = given_region.value_or("us-east-1");
    const auto address = [&] {
      if (endpoint) return without_last_slashes(*endpoint) + '/' + bucket_;
      const std::string host =
          fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
      // Amazon's certificates cover only one label of a bucket's name.
      return RE2::FullMatch(bucket_, "[a-z0-9-]+") ? fmt::format("https://{}.{}", bucket_, host)
                                                   : fmt::format("https://{}/{}", host, bucket_);
    };
    Url::parse(address(), "AWS_ENDPOINT_URL or AWS_REGION");
    if (!endpoint || !given_region) {  // Even a refusal says where the bucket is.
      const Response answer =
          client().ask(root(), {.url = address(), .headers_only = true, .stays_on_origin = true});
      RE2::FullMatch(answer.header("x-amz-bucket-region"), "([a-z0-9-]+)", &region);
    }
    const auto key = io::variable({"AWS_ACCESS_KEY_ID"});
    const auto secret = io::variable({"AWS_SECRET_ACCESS_KEY"});
    if (key.has_value() != secret.has_value()) {
      fail(ErrorCode::InvalidArgument,
           "{}: set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither", root());
    }
    return {address(),
            {.origin = Url::parse(address(), "the bucket's address").origin,
             .user = key.value_or(""),
             .password = secret.value_or(""),
             .aws_region = region,
             .aws_token = io::variable({"AWS_SESSION_TOKEN"}).value_or("")}};
  }

  std::string bucket_;
  mutable std::mutex bucket_mutex_;
  mutable std::optional<Request> bucket_request_;
};

}  // namespace

io::Place s3_place(const std::string& location) {
  const std::string bucket = location.substr(0, location.find('/'));
  if (!RE2::FullMatch(bucket, R"(\w[\w.-]*)")) {
    fail(ErrorCode::InvalidArgument,
         "write s3://bucket/key, with any credentials in the AWS_* variables");
  }
  return {std::make_shared<S3Store>(bucket), "s3://" + location};
}

}  // namespace loadstone::remote
