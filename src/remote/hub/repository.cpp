#include "remote/hub/repository.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/names.h"
#include "formats/settings.h"
#include "io/machine.h"
#include "remote/http/url.h"
#include "remote/hub/environment.h"

namespace loadstone::remote {

bool is_commit_hash(const std::string& text) { return RE2::FullMatch(text, "[0-9a-f]{40}"); }

HubLocation HubLocation::parse(const std::string& text) {
  static const RE2 form(
      R"(((?:(datasets|spaces|models)/)?(\w[\w.-]*/\w[\w.-]*)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?)(?:/(.*))?)",
      RE2::Latin1);
  HubLocation parts;
  if (!RE2::FullMatch(text, form, &parts.root, &parts.kind, &parts.id, &parts.revision,
                      &parts.file)) {
    fail(ErrorCode::InvalidArgument,
         "write hf://owner/name[@revision][/file], with any token in HF_TOKEN");
  }
  parts.root.insert(0, "hf://");
  if (parts.kind.empty()) parts.kind = "models";
  parts.revision =
      parts.revision.empty()
          ? "main"
          : formats::checked_relative_path(parts.root, "the revision", decoded(parts.revision));
  if (!parts.file.empty())
    parts.file = formats::checked_relative_path(parts.root, "the file", parts.file);
  return parts;
}

Repository::Repository(HubLocation location, std::shared_ptr<Client> client)
    : location_(std::move(location)),
      client_(std::move(client)),
      endpoint_(
          without_last_slashes(io::variable({"HF_ENDPOINT"}).value_or("https://huggingface.co"))),
      credentials_{.origin = Url::parse(endpoint_, "HF_ENDPOINT").origin, .bearer = hub_token()} {}

Commit Repository::commit() const {
  const std::string& place = location_.root;
  const Response response =
      client_->ask(place, {fmt::format("{}/api/{}/{}/revision/{}", endpoint_, location_.kind,
                                       location_.id, encoded(location_.revision)),
                           credentials_});
  if (!response.is_success()) refuse(place, response);
  const auto answer = formats::Settings::parse(response.body, place + ": the Hub's answer");
  Commit commit{answer["sha"].text().value_or(""), {}};
  if (!is_commit_hash(commit.hash)) answer["sha"].refuse("not a commit's hash");
  for (const formats::Settings& file : answer["siblings"].items()) {
    commit.files.push_back(
        formats::checked_relative_path(place, "the file", file["rfilename"].text().value_or("")));
  }
  std::ranges::sort(commit.files);
  return commit;
}

// With no range, since the Hub may sign its redirect for that range alone.
ResolvedFile Repository::resolve(const std::string& commit, const std::string& file) const {
  const std::string place = location_.root + '/' + file;
  const std::string url = fmt::format("{}/{}{}/resolve/{}/{}", endpoint_,
                                      location_.kind == "models" ? "" : location_.kind + '/',
                                      location_.id, commit, encoded_path(file));
  const Response response = client_->ask(
      place,
      {.url = url, .credentials = credentials_, .headers_only = true, .stays_on_origin = true});
  if (!response.is_success() && response.header("location").empty()) refuse(place, response);
  ResolvedFile resolved{{response.url, credentials_}, "", response.number("x-linked-size")};
  if (!resolved.size && response.is_success()) resolved.size = response.number("content-length");
  const std::string linked = response.header("x-linked-etag");
  RE2::FullMatch(linked.empty() ? response.header("etag") : linked,
                 R"re((?:W/)?"?([0-9a-f]{40}|[0-9a-f]{64})"?)re", &resolved.etag);
  return resolved;
}

void Repository::refuse(std::string_view place, const Response& response) const {
  const std::string code = response.header("x-error-code");
  const char* token =
      credentials_.bearer.empty() ? "set HF_TOKEN" : "check that the token in use has access";
  if (code == "GatedRepo") {
    fail(ErrorCode::AccessDenied,
         "{}: the repository is gated; accept its terms on its page at {}, and {}", place,
         credentials_.origin, token);
  }
  if (code == "RevisionNotFound") {
    fail(ErrorCode::FileNotFound, "{}: the repository has no revision {}", place,
         in_quotes(location_.revision));
  }
  if (response.status == 401 && !credentials_.bearer.empty() && code.empty()) {
    fail(ErrorCode::AccessDenied, "{}: the Hub refuses the token; check HF_TOKEN, or log in again",
         place);
  }
  if (code == "RepoNotFound" || response.status == 401) {
    fail(ErrorCode::FileNotFound, "{}: there is no such repository; if it is private, {}", place,
         token);
  }
  fail_refused(place, response);
}

}  // namespace loadstone::remote
