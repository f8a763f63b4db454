#include "remote/hub/download.h"

#include "core/messages.h"
#include "formats/sets/open_path.h"
#include "formats/sets/side_files.h"
#include "loadstone/selector.h"
#include "remote/hub/blob_writer.h"
#include "remote/hub/hub_store.h"

namespace loadstone::remote {

HubDownload::HubDownload(const HubLocation& location)
    : hub_(std::make_shared<HubStore>(location)),
      root_{hub_, location.root},
      asked_(location.file) {}

HubDownload::HubDownload(const std::string& location, const std::vector<std::string>& include)
    : HubDownload(HubLocation::parse(location)) {
  const std::filesystem::path snapshot = hub_->cache().snapshot(hub_->commit().hash);
  std::vector<std::filesystem::path> paths;
  for (const std::string& file : include.empty() ? model_files() : matching_files(include)) {
    if (is_cached(snapshot / file)) continue;
    absent_.push_back(file);
    paths.push_back(root_.path / file);
  }
  hub_->expect(paths);
  for (const std::filesystem::path& path : paths) bytes_ += hub_->open(path)->size();
}

std::filesystem::path HubDownload::run(const Fetch& fetch, const Report& report) {
  for (const std::string& file : absent_) download(file, fetch, report);
  hub_->cache().remember(hub_->commit().hash);
  const std::filesystem::path snapshot = hub_->cache().snapshot(hub_->commit().hash);
  return asked_.empty() ? snapshot : snapshot / asked_;
}

std::set<std::string> HubDownload::model_files() const {
  const io::Place asked = asked_.empty() ? root_ : root_ / asked_;
  const bool is_weights =
      formats::has_weights_extension(asked_) || formats::set_of_index(asked.path.filename());
  if (!asked.is_folder() && !is_weights) return {asked_};

  if (asked.is_folder() && formats::find_sets(asked.list().files).empty()) {
    fail(ErrorCode::FileNotFound,
         "{}: it has no weights of its own; pull one of its folders, or include '*' for "
         "everything",
         asked.path.native());
  }
  const OpenOptions defaults;
  const formats::Description model = formats::PathOpener(defaults).open(asked).description;
  std::set<std::string> files = hub_->files_opened();
  for (const auto& name :
       formats::find_side_files(model.model_folder, model.set_name, {}, {}).names) {
    files.insert((model.model_folder.path / name).lexically_relative(root_.path));
  }
  return files;
}

std::set<std::string> HubDownload::matching_files(const std::vector<std::string>& globs) const {
  const std::string prefix = asked_.empty() ? "" : (std::filesystem::path(asked_) / "").native();
  std::set<std::string> files;
  for (const std::string& glob : globs) {
    const Selector matches(glob);
    bool has_match = false;
    for (const std::string& file : hub_->commit().files) {
      if (!file.starts_with(prefix) || !matches({file.substr(prefix.size())})) continue;
      files.insert(file);
      has_match = true;
    }
    if (!has_match)
      fail(ErrorCode::FileNotFound, "{}: no file matches {}", root_.path.native(),
           in_quotes(prefix + glob));
  }
  return files;
}

void HubDownload::download(const std::string& file, const Fetch& fetch, const Report& report) {
  const std::shared_ptr<const Source> source = (root_ / file).open();
  const std::string etag = hub_->resolve(file).etag;
  if (etag.empty())
    fail(ErrorCode::Network, "{}: the Hub gives no hash to check it against", source->name());
  const std::filesystem::path blob = hub_->cache().blob(etag);
  const io::Descriptor lock = hub_->cache().lock(etag, [&] { report(done_); });
  while (!is_cached(blob)) {
    BlobWriter writer(blob, source->size());
    const bool resumes = writer.done() != 0;
    fetch(
        source, writer.done(), [&](std::span<const std::byte> piece) { writer.append(piece); },
        [&] { report(done_ + writer.done()); });
    if (!writer.commit() && !resumes) {
      fail(ErrorCode::Malformed,
           "{}: damaged: what was downloaded does not have the checksum {}; it was not kept",
           source->name(), etag);
    }
  }
  hub_->cache().link(hub_->commit().hash, file, etag);
  done_ += source->size();
}

}  // namespace loadstone::remote
