#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "remote/http/client.h"

namespace loadstone::remote {

/// `[datasets/]owner/name[@revision][/file]`, taken apart.
struct HubLocation {
  static HubLocation parse(const std::string& text);

  std::string kind;  ///< `models`, `datasets` or `spaces`.
  std::string id;    ///< `owner/name`
  std::string revision;
  std::string root;  ///< The URL, without the file.
  std::string file;
};

struct Commit {
  std::string hash;
  std::vector<std::string> files;  ///< Sorted. They stay within the repository.
};

struct ResolvedFile {
  Request request;   ///< Where its bytes are, for now.
  std::string etag;  ///< The hash of its content.
  std::optional<std::uint64_t> size;
};

/// The Hub's protocol, for one repository. Each call is a request.
class Repository {
 public:
  Repository(HubLocation location, std::shared_ptr<Client> client);

  /// What the revision now means.
  Commit commit() const;
  ResolvedFile resolve(const std::string& commit, const std::string& file) const;
  [[noreturn]] void refuse(std::string_view place, const Response& response) const;

 private:
  HubLocation location_;
  std::shared_ptr<Client> client_;
  std::string endpoint_;
  Credentials credentials_;
};

bool is_commit_hash(const std::string& text);

}  // namespace loadstone::remote
