#include "remote/hub/location.h"

#include <re2/re2.h>

#include "core/messages.h"
#include "formats/sets/names.h"

namespace loadstone::remote {
namespace {

constexpr const char* kKind = "(?:datasets|spaces|models|kernels|buckets)";
constexpr const char* kName = R"(\w[\w.-]*)";
constexpr const char* kRevision = "refs/(?:pr|convert)/[^/]+|[^/]+";

/// What follows the endpoint, or the public Hub's origin, in the address. Nothing for other
/// servers.
std::optional<std::string> path_on_hub(const Url& address, const std::string& endpoint) {
  const std::string whole = address.origin + address.path;
  try {
    const Url base = Url::parse(endpoint, "HF_ENDPOINT");
    const std::string prefix = without_last_slashes(base.origin + base.path) + '/';
    if (whole.starts_with(prefix)) return whole.substr(prefix.size());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): only the Hub's own URLs report it.
  }
  return is_public_hub(address.origin) ? std::optional(address.path.substr(1)) : std::nullopt;
}

}  // namespace

HubLocation HubLocation::parse(const std::string& text) {
  static const RE2 owned(
      fmt::format("((?:({0})/)?({1}/{1})(?:@({2}))?)(?:/(.*))?", kKind, kName, kRevision),
      RE2::Latin1);
  static const RE2 unowned(
      fmt::format("((?:({0})/)?({1})(?:@({2})|$))(?:/(.*))?", kKind, kName, kRevision),
      RE2::Latin1);
  // A kind is no owner and no name. Nor is a token before an `@`, which messages would then show.
  static const RE2 no_repository(fmt::format("{}(?:/.*)?|hf_[^/]*", kKind));
  HubLocation parts;
  const auto matches = [&](const RE2& form) {
    return RE2::FullMatch(text, form, &parts.root, &parts.kind, &parts.id, &parts.revision,
                          &parts.file);
  };
  const bool has_owner = !matches(unowned);
  if ((has_owner && !matches(owned)) || RE2::FullMatch(parts.id, no_repository)) {
    fail(ErrorCode::InvalidArgument,
         "write hf://owner/name[@revision][/file], with any token in HF_TOKEN");
  }
  if (parts.is_bucket() && (!has_owner || !parts.revision.empty())) {
    fail(ErrorCode::InvalidArgument,
         "write hf://buckets/owner/name[/file]; a bucket has no revisions");
  }
  parts.root.insert(0, "hf://");
  // Without a revision, the URL of one of its files would read as `owner/name`.
  if (!has_owner && parts.revision.empty()) parts.root += "@main";
  if (parts.kind.empty()) parts.kind = "models";
  parts.revision =
      parts.revision.empty()
          ? "main"
          : formats::checked_relative_path(parts.root, "the revision", decoded(parts.revision));
  if (!parts.file.empty())
    parts.file = formats::checked_relative_path(parts.root, "the file", parts.file);
  return parts;
}

std::optional<HubLocation> HubLocation::of_address(const Url& address,
                                                   const std::string& endpoint) {
  static const RE2 bucket(fmt::format("(buckets/{0}/{0})(?:/(?:tree|resolve))?(/.*)?", kName),
                          RE2::Latin1);
  static const RE2 inside(
      fmt::format("((?:{0}/)?(?:{1}/)?{1})/(?:tree|blob|resolve|raw|blame)/({2})(/.*)?", kKind,
                  kName, kRevision),
      RE2::Latin1);
  static const RE2 front(fmt::format("((?:{0}/)?(?:{1}/)?{1})(?:/tree)?/?", kKind, kName),
                         RE2::Latin1);
  // A password is for a web server, and the Hub's interface has no pages.
  const std::optional<std::string> path = path_on_hub(address, endpoint);
  if (!path || !address.user.empty() || path->starts_with("api/")) return std::nullopt;
  std::string repository;
  std::string revision;
  std::string file;
  if (RE2::FullMatch(*path, bucket, &repository, &file)) return parse(repository + decoded(file));
  if (RE2::FullMatch(*path, inside, &repository, &revision, &file)) {
    return parse(repository + '@' + revision + decoded(file));
  }
  if (!RE2::FullMatch(*path, front, &repository)) return std::nullopt;
  // A mirror's host may serve plain files too. On the Hub itself, `owner/x.gguf` is a repository.
  const bool may_be_file =
      !is_public_hub(address.origin) || repository.find('/') == std::string::npos;
  const bool is_file = may_be_file && (formats::has_weights_extension(repository) ||
                                       formats::set_of_index(repository));
  return is_file ? std::nullopt : std::optional(parse(repository));
}

}  // namespace loadstone::remote
