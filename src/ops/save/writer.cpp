#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/delivery/meter.h"
#include "engine/writing/files.h"
#include "io/memory_io.h"
#include "io/stream_io.h"
#include "io/wait_notices.h"
#include "loadstone/open.h"
#include "loadstone/save.h"
#include "loadstone/text.h"
#include "ops/save/declare.h"
#include "ops/save/declare_components.h"

namespace loadstone {

using engine::Catalog;

class Writer::State {
 public:
  State(const engine::SaveTarget& target, engine::Declaration declaration, SaveOptions options)
      : place_(engine::name_of(target)),
        declaration_(std::move(declaration)),
        options_(std::move(options)),
        meter_(options_.progress, options_.stop, index_tensors()),
        files_(target, declaration_, options_),
        order_(files_.order()),
        position_of_(order_.size()),
        supplied_(order_.size()) {
    for (std::size_t i = 0; i < order_.size(); ++i) position_of_[order_[i]] = i;
  }

  const engine::OutputFiles& files() const { return files_; }

  std::vector<std::string> order() const {
    std::vector<std::string> names;
    names.reserve(order_.size());
    for (std::size_t i = 0; i < order_.size(); ++i) names.push_back(at_position(i).name);
    return names;
  }

  /// Checked tensors, in the order of their data.
  struct Supply {
    Checkpoint checkpoint;
    std::vector<std::size_t> positions;
  };

  Supply accept(const Checkpoint& checkpoint) const {
    const Catalog& catalog = Catalog::of(checkpoint);
    std::vector<std::pair<std::size_t, std::size_t>> by_position;
    for (std::size_t i = 0; i < catalog.size(); ++i) {
      if (declaration_.tied_away.contains(catalog.info(i).name)) continue;
      by_position.emplace_back(checked_position(catalog.info(i)), i);
    }
    std::ranges::sort(by_position);
    engine::Entries entries;
    std::vector<std::size_t> positions;
    for (const auto& [position, index] : by_position) {
      const std::size_t expected = supplied_count_ + positions.size();
      if (position != expected && files_.needs_order()) {
        fail(ErrorCode::InvalidArgument,
             "{}: it cannot seek, so {} must be supplied before {}; see order()", place_,
             in_quotes(at_position(expected).name), in_quotes(catalog.info(index).name));
      }
      entries.add(catalog.info(index), catalog.step(index));
      positions.push_back(position);
    }
    return {catalog.view(std::move(entries)), std::move(positions)};
  }

  void write(const Supply& supply) {
    const StopScope scope(options_.stop);  // The first byte may have to wait for a folder's lock.
    const io::WaitScope waits(options_.on_warning);
    const Catalog& catalog = Catalog::of(supply.checkpoint);
    const auto tensor = [&](std::size_t index) { return order_[supply.positions[index]]; };
    std::vector<std::size_t> to_copy;
    bool shares = true;  // Until the file system refuses.
    std::optional<std::size_t> sharing_shard;
    for (std::size_t i = 0; i < catalog.size(); ++i) {
      // A shard is finished before the next begins, so that few files are open at once.
      if (sharing_shard && sharing_shard != files_.shard_of(tensor(i))) {
        copy(supply, std::exchange(to_copy, {}));
        sharing_shard.reset();
      }
      if (shares && files_.may_share(tensor(i), *catalog.step(i))) {
        shares = files_.share(tensor(i), *catalog.step(i));
        if (shares) {
          sharing_shard = files_.shard_of(tensor(i));
          end_tensor(supply.positions[i]);
          meter_.advance_to(bytes_written_ += catalog.info(i).bytes);
          continue;
        }
      }
      to_copy.push_back(i);
    }
    copy(supply, to_copy);
  }

  void require_complete() const {
    std::vector<std::string> missing;
    for (std::size_t i = 0; i < order_.size(); ++i) {
      if (!supplied_[i]) missing.push_back(at_position(i).name);
    }
    if (missing.empty()) return;
    fail(ErrorCode::InvalidArgument, "{}: declared tensors have not been supplied: {}", place_,
         listed(missing));
  }

  void commit() {
    meter_.advance_to(bytes_written_);
    const StopScope scope(options_.stop);  // The side files may come from a server.
    const io::WaitScope waits(options_.on_warning);
    files_.commit();
  }

 private:
  void copy(const Supply& supply, std::span<const std::size_t> indices) {
    const Catalog& catalog = Catalog::of(supply.checkpoint);
    Checkpoint wanted = supply.checkpoint;
    if (indices.size() != catalog.size()) {
      engine::Entries entries;
      for (const std::size_t i : indices) entries.add(catalog.info(i), catalog.step(i));
      wanted = catalog.view(std::move(entries));
    }
    auto index = indices.begin();
    for (const Chunk& chunk : wanted.chunks({.io = options_.io,
                                             .threads = options_.threads,
                                             .stop = options_.stop,
                                             .on_warning = options_.on_warning})) {
      files_.write(order_[supply.positions[*index]], chunk.offset, chunk.bytes);
      if (chunk.is_last()) end_tensor(supply.positions[*index++]);
      meter_.advance_to(bytes_written_ += chunk.bytes.size());
    }
  }

  void end_tensor(std::size_t position) {
    files_.end_tensor(order_[position]);
    supplied_[position] = true;
    ++supplied_count_;
  }

  const TensorInfo& at_position(std::size_t position) const {
    return declaration_.tensors[order_[position]];
  }

  /// Returns their total size.
  std::uint64_t index_tensors() {
    constexpr std::uint64_t kLargestSave = std::uint64_t{1} << 62U;
    std::uint64_t total = 0;
    for (std::size_t i = 0; i < declaration_.tensors.size(); ++i) {
      const TensorInfo& tensor = declaration_.tensors[i];
      if (const std::size_t first = index_of_.emplace_hint(index_of_.end(), tensor.name, i)->second;
          first != i) {
        fail(ErrorCode::DuplicateName, "{}: the name {} is declared twice: as number {} and {}",
             place_, in_quotes(tensor.name), first + 1, i + 1);
      }
      total += tensor.bytes;
      if (total > kLargestSave) fail(ErrorCode::InvalidArgument, "{}: the size overflows", place_);
    }
    return total;
  }

  std::size_t checked_position(const TensorInfo& given) const {
    const auto found = index_of_.find(given.name);
    if (found == index_of_.end()) {
      fail(ErrorCode::TensorNotFound, "{}: tensor {} was not declared", place_,
           in_quotes(given.name));
    }
    const TensorInfo& declared = declaration_.tensors[found->second];
    if (given.dtype != declared.dtype || given.shape != declared.shape) {
      fail(given.shape != declared.shape ? ErrorCode::ShapeMismatch : ErrorCode::InvalidArgument,
           "{}: tensor {} was declared as {} {}, and is {} {}", place_, in_quotes(given.name),
           declared.dtype_name(), to_string(declared.shape), given.dtype_name(),
           to_string(given.shape));
    }
    if (supplied_[position_of_[found->second]]) {
      fail(ErrorCode::DuplicateName, "{}: tensor {} has been supplied already", place_,
           in_quotes(given.name));
    }
    return position_of_[found->second];
  }

  std::string place_;
  engine::Declaration declaration_;
  SaveOptions options_;
  std::map<std::string_view, std::size_t> index_of_;
  engine::Meter meter_;
  engine::OutputFiles files_;
  std::vector<std::size_t> order_;        // From position in the data to declared tensor.
  std::vector<std::size_t> position_of_;  // The reverse.
  std::vector<bool> supplied_;            // By position.
  std::size_t supplied_count_ = 0;
  std::uint64_t bytes_written_ = 0;
};

namespace {

engine::SaveTarget to_target(
    const std::variant<std::filesystem::path, std::shared_ptr<Sink>>& given) {
  return std::visit([](const auto& each) { return engine::SaveTarget(each); }, given);
}

}  // namespace

Output::Output(std::vector<std::byte>& bytes) : target_(io::vector_sink(bytes)) {}
Output::Output(std::ostream& stream) : target_(io::stream_sink(stream)) {}

Writer::Writer(const Output& output, std::vector<TensorInfo> tensors, const SaveOptions& options)
    : state_(std::make_unique<State>(to_target(output.target_),
                                     ops::declare(std::move(tensors), options), options)) {}

Writer::Writer(const Output& output, const Checkpoint& checkpoint, const SaveOptions& options) {
  const StopScope scope(options.stop);  // The config may come from a server.
  const io::WaitScope waits(options.on_warning);
  const engine::SaveTarget target = to_target(output.target_);
  state_ = std::make_unique<State>(target, ops::declare_for(target, checkpoint, options), options);
  if (state_->files().format_name() == "gguf") {
    ops::warn_of_narrowed_tensors(checkpoint, engine::name_of(target), options);
  }
}

Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

Writer::State& Writer::state() const {
  if (!state_) fail(ErrorCode::InvalidArgument, "the writer has committed, failed or been moved");
  return *state_;
}

std::vector<std::string> Writer::order() const { return state().order(); }
bool Writer::needs_order() const { return state().files().needs_order(); }
std::vector<std::filesystem::path> Writer::files() const {
  return to_standard(state().files().paths());
}

std::vector<std::filesystem::path> Writer::deleted() const {
  return to_standard(state().files().deleted_paths());
}

void Writer::write(std::string_view name, const Tensor& tensor) {
  write(open(TensorMap{{std::string(name), tensor}}));
}

void Writer::write(const Checkpoint& checkpoint) {
  const State::Supply supply = state().accept(checkpoint);
  std::unique_ptr<State> lost_on_failure = std::move(state_);
  lost_on_failure->write(supply);
  state_ = std::move(lost_on_failure);
}

void Writer::commit() {
  state().require_complete();
  std::exchange(state_, nullptr)->commit();
}

void save(const Output& output, const Checkpoint& checkpoint, const SaveOptions& options) {
  Writer writer(output, checkpoint, options);
  writer.write(checkpoint);
  writer.commit();
}

void save(const Output& output, const TensorMap& tensors, const SaveOptions& options) {
  save(output, open(tensors), options);
}

}  // namespace loadstone
