#include "remote/hub/environment.h"

#include <re2/re2.h>

#include "formats/sets/side_files.h"
#include "io/environment.h"
#include "io/store.h"
#include "remote/http/url.h"

namespace loadstone::remote {
namespace {

bool is_on(std::initializer_list<const char*> names) {
  return RE2::FullMatch(io::variable(names).value_or(""), "(?i)1|on|yes|true");
}

std::string trimmed(std::string text) {
  RE2::GlobalReplace(&text, R"(^\s+|\s+$)", "");
  return text;
}

/// Replaces a first `~`, and each `$NAME` and `${NAME}`. A name that is not set stays as it is.
std::string expanded(const std::string& given) {
  static const RE2 reference(R"((?s)(.*?)(\$(?:(\w+)|\{([^}]*)\})))", RE2::Latin1);
  const std::string path = io::with_home(given);
  std::string result;
  re2::StringPiece rest(path);
  std::string before;
  std::string written;
  std::string bare_name;
  std::string braced_name;
  while (RE2::Consume(&rest, reference, &before, &written, &bare_name, &braced_name)) {
    result += before + io::variable({bare_name.c_str(), braced_name.c_str()}).value_or(written);
  }
  return result.append(rest.data(), rest.size());
}

Path path_in(std::initializer_list<const char*> names, const Path& otherwise) {
  const std::optional<std::string> path = io::variable(names);
  return path ? Path(expanded(*path)) : otherwise;
}

Path hub_home() {
  return path_in({"HF_HOME"}, path_in({"XDG_CACHE_HOME"}, expanded("~/.cache")) / "huggingface");
}

}  // namespace

std::string word_in(const Path& file) {
  return io::entry_exists(file)
             ? trimmed(formats::read_side_file(*io::local_place(file).open(), {}))
             : "";
}

std::string hub_token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  const auto given = io::variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  return given ? trimmed(*given) : word_in(path_in({"HF_TOKEN_PATH"}, hub_home() / "token"));
}

std::string hub_endpoint() {
  return without_last_slashes(io::variable({"HF_ENDPOINT"}).value_or("https://huggingface.co"));
}

bool is_hub_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

Path hub_cache_root() {
  return io::absolute_path(path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub"));
}

}  // namespace loadstone::remote
