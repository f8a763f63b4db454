#include "remote/hub/environment.h"

#include <re2/re2.h>

#include "formats/sets/side_files.h"
#include "io/machine.h"
#include "io/store.h"

namespace loadstone::remote {
namespace {

namespace fs = std::filesystem;

bool is_on(std::initializer_list<const char*> names) {
  return RE2::FullMatch(io::variable(names).value_or(""), "(?i)1|on|yes|true");
}

std::string trimmed(std::string text) {
  RE2::GlobalReplace(&text, R"(^\s+|\s+$)", "");
  return text;
}

fs::path path_in(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const std::string path = io::variable(names).value_or(otherwise);
  return path.starts_with("~/") ? io::variable({"HOME"}).value_or("") + path.substr(1) : path;
}

fs::path hub_home() {
  return path_in({"HF_HOME"}, path_in({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
}

}  // namespace

std::string word_in(const fs::path& file) {
  return io::entry_exists(file)
             ? trimmed(formats::read_side_file(*io::local_place(file).open(), {}))
             : "";
}

std::string hub_token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  const auto given = io::variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  return given ? trimmed(*given) : word_in(path_in({"HF_TOKEN_PATH"}, hub_home() / "token"));
}

bool is_hub_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

fs::path hub_cache_root() {
  return io::absolute_path(path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub"));
}

}  // namespace loadstone::remote
