// Renaming, which may bring a weight and its scales together.

#include <re2/re2.h>

#include <deque>

#include "core/messages.h"
#include "core/stop.h"
#include "schemes/matching.h"

namespace loadstone {

Checkpoint Checkpoint::rename(const Renamer& renamer) const {
  engine::Entries renamed;
  std::vector<std::size_t> old_indices;
  for (std::size_t i = 0; i < size(); ++i) {
    std::optional<std::string> name = renamer(catalog_->info(i).name);
    if (!name) continue;
    renamed.add(catalog_->info(i), catalog_->step(i));
    renamed.infos.back().name = std::move(*name);
    old_indices.push_back(i);
  }
  return schemes::with_schemes_matched(catalog_->view(std::move(renamed), [&](std::size_t index) {
    return "from " + in_quotes(catalog_->info(old_indices[index]).name);
  }));
}

Checkpoint Checkpoint::rename(const std::vector<RenameRule>& rules) const {
  std::deque<RE2> patterns;
  for (const RenameRule& rule : rules) {
    const RE2& pattern = patterns.emplace_back(rule.pattern, RE2::Quiet);
    std::string fault = pattern.error();
    if (!pattern.ok() || !pattern.CheckRewriteString(rule.replacement, &fault)) {
      fail(ErrorCode::InvalidArgument, "cannot rename {} to {}: {}", in_quotes(rule.pattern),
           in_quotes(rule.replacement), fault);
    }
  }
  return rename([&](std::string name) {
    check_stop();
    for (std::size_t i = 0; i < rules.size(); ++i) {
      RE2::GlobalReplace(&name, patterns[i], rules[i].replacement);
    }
    return name;
  });
}

}  // namespace loadstone
