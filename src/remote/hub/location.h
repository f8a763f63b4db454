#pragma once

#include <optional>
#include <string>

#include "remote/http/url.h"

namespace loadstone::remote {

/// A repository or a bucket on the Hub, and a file or folder in it.
struct HubLocation {
  /// From what follows `hf://`: `[kind/]owner/name[@revision][/file]`.
  static HubLocation parse(const std::string& text);
  /// From the address of a page or of a download, on the public Hub or at `endpoint`. Nothing for
  /// any other address.
  static std::optional<HubLocation> of_address(const Url& address, const std::string& endpoint);

  bool is_bucket() const { return kind == "buckets"; }

  std::string kind;  ///< `models`, `datasets`, `spaces`, `kernels` or `buckets`.
  std::string id;    ///< `owner/name`. The oldest repositories also answer to a name alone.
  std::string revision;
  std::string root;  ///< The `hf://` URL, without the file.
  std::string file;
};

}  // namespace loadstone::remote
