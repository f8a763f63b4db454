#include "remote/locate.h"

#include <re2/re2.h>

#include "core/messages.h"
#include "formats/format.h"
#include "io/folder.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {

io::Place locate(const Path& path_or_url, [[maybe_unused]] Repositories* known) {
  const std::string scheme = path_or_url.scheme();
  if (scheme.empty()) return io::local_place(path_or_url);
#ifdef LOADSTONE_REMOTE
  const std::string rest = path_or_url.text().substr(scheme.size() + 3);
  if (const auto on_hub = hub_location(path_or_url)) return hub_place(*on_hub, known);
  if (scheme == "s3") return s3_place(rest);
  if (scheme == "http" || scheme == "https") return web_place(path_or_url);
  fail(ErrorCode::Unsupported, "{}:// is not supported; a URL begins with hf, http, https or s3",
       scheme);
#else
  fail(ErrorCode::Unsupported,
       "{}:// cannot be opened: this Loadstone was built with -DLOADSTONE_REMOTE=OFF", scheme);
#endif
}

std::string hub_suggestion(const Path& path) {
  static const RE2 repository(R"((?:(?:huggingface|hf)\.co/)?(\w[\w.-]*/\w[\w.-]*)/?)");
  std::string name;
  const bool names_a_file =
      formats::is_weights_extension(path.extension()) || path.extension() == ".json";
  if (names_a_file || !RE2::FullMatch(path.text(), repository, &name) ||
      io::entry_exists(path.names().front()))
    return "";
  return "; for a repository on the Hub, write hf://" + name;
}

}  // namespace loadstone::remote
