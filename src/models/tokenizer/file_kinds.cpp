#include "models/tokenizer/file_kinds.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "formats/sets/side_files.h"

namespace loadstone::models::tokenizer {

FileKind kind_of_file(const std::string& name) {
  struct Row {
    FileKind kind;
    RE2 pattern;
  };
  static const std::array<Row, 6> rows{{
      {FileKind::Tokens,
       R"((tokenizer|tekken|vocab)\.json|(vocab|merges)\.txt|bpe\.codes|[\w-]+\.(tiktoken|spm))"
       R"(|(tokenizer|spiece|spm|sentencepiece(\.bpe)?|tiktoken)\.model(\.v\d+)?)"},
      {FileKind::Settings, R"((tokenizer_config|special_tokens_map|added_tokens)\.json)"},
      {FileKind::Code, R"(tokenization_\w+\.py)"},
      {FileKind::ChatTemplate,
       R"(chat_template\.(jinja|json)|additional_chat_templates/[^.].*\.jinja)"},
      {FileKind::GenerationConfig, R"(generation_config\.json)"},
      {FileKind::Processor, R"(((video_)?pre)?processor_config\.json)"},
  }};
  for (const Row& row : rows) {
    if (RE2::FullMatch(name, row.pattern)) return row.kind;
  }
  return FileKind::Other;
}

std::vector<std::string> prompting_files(const formats::Description& model) {
  std::vector<std::string> names = formats::side_file_names(model, "");
  std::ranges::move(formats::side_file_names(model, kTemplateFolder), std::back_inserter(names));
  std::erase_if(names,
                [](const std::string& name) { return kind_of_file(name) == FileKind::Other; });
  return names;
}

bool has_borrowed(const formats::Description& model, FileKind kind) {
  return std::ranges::any_of(model.borrowed_files,
                             [&](const auto& file) { return kind_of_file(file.first) == kind; });
}

}  // namespace loadstone::models::tokenizer
