#pragma once

#include <string>
#include <string_view>

namespace loadstone::remote {

/// An http or https URL, taken apart.
struct Url {
  /// Throws, without showing the text, which may hold a secret. `what` names it.
  static Url parse(const std::string& text, std::string_view what);

  std::string origin;  ///< `https://host`, with a port unless it is the usual one.
  std::string path;    ///< Still encoded.
  std::string query;   ///< With its `?`, or empty.
  std::string user;
  std::string password;
};

/// What a link, which may be relative, means on the page at `base`. Empty if it is not valid.
std::string absolute_url(const std::string& base, const std::string& reference);

/// Whether this origin is one of Hugging Face's own for its Hub. Its CDN is not.
bool is_public_hub(std::string_view origin);

/// Percent-encodes all but letters, digits and `-._~`.
std::string encoded(std::string_view text);
/// The same, but for slashes.
std::string encoded_path(std::string_view path);
std::string decoded(std::string_view text);

std::string without_last_slashes(std::string text);

}  // namespace loadstone::remote
