#include <algorithm>
#include <list>
#include <set>

#include "core/messages.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/tensor.h"
#include "formats/validate.h"

namespace loadstone::formats::onnx {
namespace {

// Field numbers, from onnx.proto.
enum ModelField : std::uint8_t { kGraph = 7, kMetadata = 14, kTraining = 20, kFunctions = 25 };
enum GraphField : std::uint8_t { kNode = 1, kInitializer = 5, kSparseInitializer = 15 };
enum FunctionField : std::uint8_t { kFunctionName = 1, kFunctionNode = 7 };
enum NodeField : std::uint8_t { kOutput = 2, kOpType = 4, kAttribute = 5 };
enum AttributeField : std::uint8_t {
  kAttributeName = 1,
  kFloat = 2,
  kInt = 3,
  kTensor = 5,
  kSubgraph = 6,
  kFloats = 7,
  kInts = 8,
  kTensors = 10,
  kSubgraphs = 11,
  kReference = 21,
  kSparseTensor = 22,
};

struct Found {
  Proto proto;
  std::string scope{};  ///< The subgraphs that it is in, each with a dot after it.
};
using Findings = std::list<Found>;  // Growing and joining them copies nothing.

class Parser {
 public:
  explicit Parser(const ParseInput& input)
      : source_(*input.source),
        limits_(input.options.limits),
        reader_(source_, 0, source_.size(), "the model"),
        budget_(source_, "the graph", limits_.metadata_bytes),
        tensors_(input, budget_, header_) {}

  Header parse() && {
    Findings found;
    bool has_graph = false;
    for (Message model(reader_, budget_, source_.size()); model.next();) {
      has_graph |= model.field() == kGraph;
      if (model.field() == kGraph) read_graph(model, 0, found);
      if (model.field() == kTraining) read_training(model.message(), found);
      if (model.field() == kFunctions) read_function(model.message(), found);
      if (model.field() != kMetadata) continue;
      budget_.spend(2, sizeof(Metadata::value_type));
      header_.metadata.insert(read_entry(model.message()));
    }
    if (!has_graph) {
      fail(ErrorCode::Truncated, "{}: truncated or no ONNX model: its {} bytes hold no graph",
           source_.name(), grouped(source_.size()));
    }
    check_file_count(found);
    add_all(found);
    return std::move(header_);
  }

 private:
  void keep(Proto proto, Findings& found) {
    budget_.spend(sizeof(Found) + proto.info.shape.size() * sizeof(std::int64_t));
    check_count(++count_);
    found.push_back({std::move(proto)});
  }

  void check_count(std::uint64_t count) const {
    if (count <= limits_.tensors) return;
    check_limit(source_.name(), "the number of tensors so far", count, limits_.tensors, "tensors");
  }

  /// Counts the initializers in the rest of a graph, to refuse too many before they are kept.
  void look_ahead(std::uint64_t end) {
    ByteReader reader(source_, reader_.position(), end, "the model");
    std::uint64_t coming = 0;
    for (Message graph(reader, budget_, end); graph.next();) {
      if (graph.field() == kInitializer) check_count(count_ + ++coming);
    }
    budget_.require(coming, sizeof(Found));
  }

  void nest(Findings& inner, const std::string& scope, Findings& found) {
    for (Found& each : inner) {
      budget_.spend(scope.size());
      each.scope.insert(0, scope + '.');
    }
    found.splice(found.end(), inner);
  }

  Proto read_sparse(Message sparse) {
    Proto values;
    while (sparse.next()) {
      if (sparse.field() == 1) values = tensors_.read(sparse.message());
    }
    values.other = "a sparse tensor";
    return values;
  }

  /// The graph is the present field of `holder`.
  void read_graph(const Message& holder, std::uint64_t depth, Findings& found) {
    constexpr std::uint64_t kUnusuallyMany = 65'536;
    check_nesting(source_, "the graph", depth, limits_);
    const std::uint64_t end = holder.offset() + holder.size();
    std::uint64_t initializers = 0;
    for (Message graph = holder.message(); graph.next();) {
      if (graph.field() == kNode) read_node(graph.message(), depth, found);
      if (graph.field() == kInitializer) keep(tensors_.read(graph.message()), found);
      if (graph.field() == kSparseInitializer) keep(read_sparse(graph.message()), found);
      if (graph.field() == kInitializer && ++initializers == kUnusuallyMany) look_ahead(end);
    }
  }

  void read_training(Message training, Findings& found) {
    Findings inner;
    while (training.next()) {
      if (training.field() <= 2) read_graph(training, 0, inner);  // Its two graphs.
    }
    nest(inner, "training", found);
  }

  void read_function(Message function, Findings& found) {
    std::string name;
    Findings inner;
    while (function.next()) {
      if (function.field() == kFunctionName) name = function.text();
      if (function.field() == kFunctionNode) read_node(function.message(), 0, inner);
    }
    nest(inner, name, found);
  }

  struct Attribute {
    std::string name;
    Findings tensors;
    Findings in_subgraphs;
    Proto numbers;
    bool is_reference = false;  ///< Its value is an argument of the function that it is in.
  };

  Attribute read_attribute(Message message, std::uint64_t depth) {
    Attribute attribute;
    while (message.next()) {
      switch (message.field()) {
        case kAttributeName:
          attribute.name = message.text();
          break;
        case kReference:
          attribute.is_reference = message.size() != 0;
          break;
        case kTensor:
        case kTensors:
          keep(tensors_.read(message.message()), attribute.tensors);
          break;
        case kSparseTensor:
          keep(read_sparse(message.message()), attribute.tensors);
          break;
        case kSubgraph:
        case kSubgraphs:
          read_graph(message, depth + 1, attribute.in_subgraphs);
          break;
        case kFloat:
        case kFloats:
          attribute.numbers.gathered += message.text();
          break;
        case kInt:
        case kInts:
          tensors_.add_integers(message, attribute.numbers);
          break;
        default:
          break;
      }
    }
    return attribute;
  }

  /// A constant's `value_float`, `value_ints` and the like. A missing scalar is 0.
  static Proto from_numbers(Attribute& attribute) {
    Proto& proto = attribute.numbers;
    const bool is_float = attribute.name.starts_with("value_float");
    proto.type = is_float ? kFloatType : kInt64Type;
    if (attribute.name.starts_with("value_string")) proto.other = "a text constant";
    if (attribute.name.ends_with('s')) {
      proto.info.shape = {is_float ? std::ssize(proto.gathered) / 4 : std::ssize(proto.integers)};
    } else if (proto.gathered.empty() && proto.integers.empty()) {
      proto.integers = {0};
    }
    return std::move(proto);
  }

  void read_node(Message node, std::uint64_t depth, Findings& found) {
    std::optional<std::string> output;
    std::string op_type;
    std::vector<Attribute> attributes;
    while (node.next()) {
      if (node.field() == kOutput && !output) output = node.text();
      if (node.field() == kOpType) op_type = node.text();
      if (node.field() != kAttribute) continue;
      Attribute attribute = read_attribute(node.message(), depth);
      const bool has_numbers = attribute.name.starts_with("value_") && !attribute.is_reference;
      if (attribute.tensors.empty() && attribute.in_subgraphs.empty() && !has_numbers) continue;
      budget_.spend(sizeof(Attribute));
      attributes.push_back(std::move(attribute));
    }
    for (Attribute& attribute : attributes) {
      const std::string place = output.value_or(op_type) + '.' + attribute.name;
      nest(attribute.in_subgraphs, place, found);
      const bool is_constant = op_type == "Constant";
      if (is_constant && attribute.tensors.empty())
        keep(from_numbers(attribute), attribute.tensors);
      if (op_type == "ConstantOfShape")
        continue;  // Its tensor is a setting: the value to fill with.
      std::size_t number = 0;
      for (Found& each : attribute.tensors) {
        budget_.spend(place.size());
        each.proto.info.name = is_constant ? output.value_or(op_type) : place;
        if (attribute.tensors.size() > 1) each.proto.info.name += fmt::format(".{}", number++);
      }
      found.splice(found.end(), attribute.tensors);
    }
  }

  void check_file_count(const Findings& found) const {
    std::set<std::string_view> paths;
    for (const auto& [proto, scope] : found) {
      const auto path = proto.external.find("location");
      if (proto.is_external && path != proto.external.end()) paths.insert(path->second);
    }
    check_limit(source_.name(), "the number of files", paths.size() + 1, limits_.files, "files");
  }

  /// Subgraphs and functions may reuse a name. It then gets their scope in front.
  void add_all(Findings& found) {
    std::multiset<std::string> names;
    for (const Found& each : found) names.insert(each.proto.info.name);
    for (auto& [proto, scope] : found) {
      const auto first = names.lower_bound(proto.info.name);
      if (std::next(first) != names.end() && *std::next(first) == *first) {
        proto.info.name.insert(0, scope);
      }
      if (!proto.other.empty()) {
        header_.skipped.push_back(fmt::format("{}, {}", in_quotes(proto.info.name), proto.other));
        continue;
      }
      Layout layout = tensors_.locate(proto);
      header_.add(std::move(proto.info), std::move(layout));
    }
  }

  const Source& source_;
  const Limits& limits_;
  ByteReader reader_;
  Budget budget_;
  Header header_;
  TensorReader tensors_;
  std::uint64_t count_ = 0;
};

}  // namespace

// It has no signature, but writers begin with a small `ir_version` and then another field.
bool recognizes(const Source& /*source*/, std::string_view head) {
  constexpr std::string_view kNextTags = "\x12\x1a\x22\x28\x32\x3a\x42\x72";
  return head.size() > 3 && head[0] == '\x08' && head[1] >= 1 && head[1] < 32 &&
         kNextTags.find(head[2]) != std::string_view::npos;
}

Header parse(const ParseInput& input) { return Parser(input).parse(); }

}  // namespace loadstone::formats::onnx
