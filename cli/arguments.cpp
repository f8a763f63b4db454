#include "arguments.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <functional>
#include <sstream>
#include <utility>

#include "completion.h"
#include "fail.h"
#include "flag_values.h"
#include "help.h"
#include "loadstone/architectures.h"
#include "loadstone/text.h"
#include "terminal/console.h"
#include "terminal/help_text.h"
#include "usage_errors.h"

namespace loadstone::cli {
namespace {

using Text = const std::string&;
using Take = std::function<void(Text)>;

/// Adds a flag whose value goes to `take`. An error from `take` gets the flag's name.
CLI::Option* add_value(CLI::App& app, Text flag, Text placeholder, Text description, Take take) {
  const auto take_each = [flag, take = std::move(take)](const CLI::results_t& values) {
    try {
      for (Text value : values) take(value);
    } catch (const Error& error) {
      throw CLI::ValidationError(flag, error.what());
    }
    return true;
  };
  return app.add_option(flag, take_each, description)->type_name(placeholder);
}

/// Each use takes exactly one value, so that a glob which the shell expanded is a usage error.
CLI::Option* add_repeatable(CLI::App& app, Text flag, Text placeholder, Text description,
                            Take take) {
  return add_value(app, flag, placeholder + " ...", description, std::move(take))->take_all();
}

Take append_to(std::vector<std::string>& list) {
  return [&list](Text value) { list.push_back(value); };
}

/// Takes `KEY=VALUE`. Of two values for one key, the later holds.
Take assign_in(auto& map) {
  return [&map](Text assignment) {
    const auto [key, value] = parse_assignment(assignment);
    map[key] = value;
  };
}

void add_operand(CLI::App& app, Text name, std::string& target, Text description) {
  app.add_option(name, target, description)->type_name("")->required();
}

void add_source(CLI::App& app, std::string& source) {
  add_operand(app, "SOURCE", source, "A file, a model folder or a shard index: a path or a URL");
}

void add_threads(CLI::App& app, unsigned& threads,
                 Text description = "How many threads (default: from the CPUs; 32 for a URL)") {
  app.add_option("--threads", threads, description)
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
}

void add_html(CLI::App& app, std::optional<std::filesystem::path>& file) {
  add_value(app, "--html", "FILE", "Also write a page with charts and a table to search",
            [&file](Text value) { file = detail::path_from_utf8(value); });
}

/// `open` is any options that have a `format` and `limits`.
void add_open_flags(CLI::App& app, auto& open) {
  add_value(app, "--format", "FORMAT",
            "Read the input as safetensors, gguf, pytorch, npy, npz or onnx",
            [&open](Text value) { open.format = value; });
  add_repeatable(app, "--limit", "NAME=VALUE", "Change a limit: " + limit_names(),
                 [&open](Text value) { set_limit(open.limits, value); });
}

void define(CLI::App& app, Inspect& command) {
  add_source(app, command.source);
  add_repeatable(app, "--include", "GLOB", "Show only these tensors", append_to(command.include));
  app.add_flag("--all", command.all, "List every tensor and file, and metadata in full");
  app.add_flag("--json", command.json, "Print JSON");
  app.add_flag("--hash", command.hash, "Add each tensor's SHA-256");
  app.add_flag("--stats", command.stats, "Add each tensor's min, max, mean, std, NaN and Inf");
  add_html(app, command.html);
}

void define(CLI::App& app, Load& command) {
  LoadOptions& load = command.load;
  add_source(app, command.source);
  add_value(app, "--dtype", "DTYPE", "Convert floating-point tensors to this, such as F16",
            [&load](Text value) { load.dtype = parse_dtype(value); });
  add_value(app, "--device", "DEVICE", "Where the tensors go (default: cpu)",
            [&load](Text value) { load.device = parse_device(value); });
  add_value(app, "--io", "MODE", "auto (the default), read, direct or map",
            [&load](Text value) { load.io = parse_io_mode(value); });
  add_threads(app, load.threads);
}

void define(CLI::App& app, Print& command) {
  add_source(app, command.source);
  add_operand(app, "NAME", command.name, "The tensor");
  app.add_option("SLICE", command.slice, "A part of it, as Python writes one: 0:4,::2")
      ->type_name("");
  app.add_flag("--all", command.all, "Print every value, however many");
}

void define(CLI::App& app, Verify& command) { add_source(app, command.source); }

void define(CLI::App& app, Diff& command) {
  add_operand(app, "A", command.a, "A file, a model folder or a shard index: a path or a URL");
  add_operand(app, "B", command.b, "Another, in any format");
  add_value(app, "--atol", "X", "Absolute tolerance (default: 0)", [&command](Text value) {
    command.options.atol = parse_number(value, "a tolerance", 0);
  });
  add_value(
      app, "--rtol", "X", "Tolerance relative to B's value (default: 0)",
      [&command](Text value) { command.options.rtol = parse_number(value, "a tolerance", 0); });
  app.add_flag("--as-model", command.options.as_model,
               "Compare two conventions of one model, such as a folder and its GGUF");
  add_value(app, "--sort", "ORDER", "List every tensor that differs, by error or by name",
            [&command](Text value) { command.options.sort = value; });
  app.add_flag("--json", command.json, "Print JSON");
  add_html(app, command.options.html);
  add_threads(app, command.options.threads);
}

void add_convert_flags(CLI::App& app, ConvertOptions& options) {
  add_value(app, "--root", "KEY", "Take only the tensors under KEY, and drop that prefix",
            [&options](Text value) { options.root = value; });
  add_repeatable(app, "--include", "GLOB", "Take only these tensors", append_to(options.include));
  add_repeatable(app, "--exclude", "GLOB", "Leave these tensors out", append_to(options.exclude));
  add_repeatable(app, "--lora", "ADAPTER", "Merge this LoRA adapter into the weights",
                 [&options](Text value) { options.lora.push_back(detail::path_from_utf8(value)); });
  add_repeatable(
      app, "--lora-scale", "X", "The strength of each adapter in turn (default: 1)",
      [&options](Text value) { options.lora_scale.push_back(parse_number(value, "a strength")); });
  add_value(app, "--tokenizer", "DIR", "Take the tokenizer and the chat template from here",
            [&options](Text value) { options.tokenizer = detail::path_from_utf8(value); });
  app.add_flag("--plain", options.plain, "Keep a model's names and values, to or from GGUF");
  add_value(app, "--architecture", "NAME", "Treat the model as this family",
            [&options](Text value) { options.architecture = value; });
  add_value(app, "--mmproj", "FILE", "Also write the vision tower here, for llama.cpp",
            [&options](Text value) { options.mmproj = detail::path_from_utf8(value); });
  app.add_flag("--dequantize", options.dequantize,
               "Decode quantised weights to --dtype, or the model's own");
  add_value(app, "--dtype", "DTYPE", "Convert floating-point tensors to this, such as F16",
            [&options](Text value) { options.dtype = parse_dtype(value); });
  add_value(app, "--quantize", "TYPE", "Quantise the matrices: Q4_K_M, mlx-4, fp8 and others",
            [&options](Text value) { options.quantize = value; });
  add_value(app, "--size", "SIZE", "Choose each matrix's type so that the GGUF fits, such as 4.5GB",
            [&options](Text value) { options.size = parse_size(value); });
  add_value(app, "--imatrix", "FILE", "Quantise with this importance matrix from llama-imatrix",
            [&options](Text value) { options.imatrix = detail::path_from_utf8(value); });
  add_repeatable(app, "--tensor-type", "GLOB=TYPE", "Give these matrices this type, such as Q6_K",
                 [&options](Text value) {
                   const auto [glob, type] = parse_assignment(value);
                   options.tensor_type.push_back({glob, type});
                 });
  app.add_option("--group-size", options.group_size,
                 "How many values share a scale, in MLX and w4a16")
      ->type_name("N")
      ->check(CLI::IsMember({32, 64, 128}).description(""));
  add_repeatable(app, "--keep", "GLOB", "Leave these tensors in their own dtype",
                 append_to(options.keep));
  add_repeatable(app, "--rename", "REGEX=TEXT", R"(Replace in names; \1 is the first group)",
                 [&options](Text value) {
                   const auto [pattern, replacement] = parse_assignment(value);
                   options.rename.push_back({pattern, replacement});
                 });
  add_repeatable(app, "--metadata", "KEY=VALUE",
                 "Set a metadata key, in its own type or llama.cpp's", assign_in(options.metadata));
  add_repeatable(app, "--metadata-file", "KEY=FILE", "Set a metadata key to a file's content",
                 [&options](Text assignment) {
                   const auto [key, file] = parse_assignment(assignment);
                   options.metadata_file[key] = detail::path_from_utf8(file);
                 });
  add_repeatable(app, "--metadata-type", "KEY=TYPE",
                 "Give a key a type: text, BOOL, U32, F32, list:I32 and others",
                 assign_in(options.metadata_type));
  add_repeatable(app, "--drop-metadata", "KEY", "Remove a metadata key",
                 append_to(options.drop_metadata));
  add_value(app, "--to", "FORMAT", "Write this format, whatever DEST is called",
            [&options](Text value) { options.to = value; });
  app.add_flag("--compress", options.compress, "Deflate an npz");
  add_value(app, "--max-shard-size", "SIZE", "Write shards of at most this size, such as 5GB",
            [&options](Text value) { options.max_shard_size = parse_size(value); });
  app.add_flag("--dry-run", options.dry_run,
               "Check the conversion and show its result; write nothing");
  app.add_flag("--force", options.force, "Replace files at DEST; a folder's other files stay");
  app.add_flag_callback(
      "--no-sync", [&options] { options.sync = false; },
      "Do not wait until the files are on the disk");
  add_threads(app, options.threads);
}

void define(CLI::App& app, Convert& command) {
  ConvertOptions& options = command.options;
  add_source(app, command.source);
  add_operand(app, "DEST", command.destination, "The file or model folder to write");
  add_value(app, "--base", "MODEL", "SOURCE is an adapter of this model; change its layout",
            [&options](Text value) { options.base = detail::path_from_utf8(value); });
  add_convert_flags(app, options);
}

void define(CLI::App& app, Average& command) {
  app.add_option("SOURCE", command.sources, "The checkpoints, in any formats: paths or URLs")
      ->type_name("")
      ->required();
  app.add_option("--output", command.destination, "The file or model folder to write")
      ->type_name("DEST")
      ->required();
  add_value(app, "--weights", "X,X,...",
            "One for each SOURCE, and any may be negative (default: the mean)",
            [&command](Text value) {
              std::istringstream list(value + ',');
              for (std::string each; std::getline(list, each, ',');)
                command.weights.push_back(parse_number(each, "a weight"));
            });
  add_convert_flags(app, command.options);
}

void define(CLI::App& app, Pull& command) {
  add_operand(app, "SOURCE", command.source,
              "hf://owner/name[@revision][/path], or the address of its page");
  app.add_option("DIR", command.directory, "The folder to fill (default: the Hub's cache)")
      ->type_name("");
  add_repeatable(app, "--include", "GLOB", "Take these files instead", append_to(command.include));
  add_threads(app, command.threads, "How many requests at once (default: 32)");
}

void define(CLI::App& app, Architectures& command) {
  app.add_flag("--json", command.json, "Print JSON");
}

/// If the user picks this command, its arguments end up in `chosen`.
template <class Arguments>
CLI::App& add_command(CLI::App& program, Command& chosen, Text name, Text summary, Text footer) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& app = *program.add_subcommand(name, summary)->group("Commands")->footer(footer);
  define(app, *arguments);
  if constexpr (requires { arguments->open; }) add_open_flags(app, arguments->open);
  if constexpr (requires { arguments->options; }) add_open_flags(app, arguments->options);
  app.callback([arguments, &chosen] { chosen = *arguments; });
  return app;
}

/// The values that a flag takes, if a shell can list them.
std::vector<std::string> choices_of(Text flag) {
  std::vector<std::string> choices;
  if (flag == "architecture") {
    for (const models::Architecture& each : models::architectures()) choices.push_back(each.name);
  }
  if (flag == "sort") choices = {"error", "name"};
  return choices;
}

Usage usage_of(const CLI::App& app) {
  Usage usage{app.get_name(), app.get_description(), {}, {}};
  for (const CLI::Option* option : app.get_options()) {
    FlagUsage::Value value = FlagUsage::Value::Text;
    if (option->get_items_expected_max() == 0) value = FlagUsage::Value::None;
    if (Text type = option->get_type_name();
        type == "ADAPTER ..." || type == "FILE" || type == "DEST") {
      value = FlagUsage::Value::Path;
    }
    for (Text name : option->get_lnames()) {
      usage.flags.push_back({name, option->get_description(), value, choices_of(name)});
    }
  }
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() != "completion") usage.commands.push_back(usage_of(*command));
  }
  return usage;
}

/// With no group, it is left out of the help.
void add_completion(CLI::App& program, Command& chosen) {
  const auto shell = std::make_shared<std::string>();
  CLI::App& app = *program.add_subcommand("completion", "Print a shell's completion")->group("");
  add_operand(app, "SHELL", *shell, "bash, zsh or fish");
  app.callback([shell, &program, &chosen] {
    chosen = ShowText{completion_script(*shell, usage_of(program))};
  });
}

[[noreturn]] void fail_to_parse(const CLI::App& program, const CLI::ParseError& error) {
  const auto chosen = program.get_subcommands();
  const std::string command = chosen.empty() ? "" : chosen.front()->get_name();
  std::string fault = explain_unknown_words(program.remaining(true), usage_of(program), command);
  if (fault.empty()) fault = error.what();
  fail(ErrorCode::InvalidArgument, "{}{} `loadstone {}{}--help`", fault,
       fault.ends_with('?') ? " See" : "; see", command, command.empty() ? "" : " ");
}

}  // namespace

Command parse_arguments(std::vector<std::string> arguments) {
  CLI::App program("Inspects, loads, checks, compares and converts model weights.", "loadstone");
  program.set_version_flag("--version", fmt::format("loadstone {}", version()),
                           "Print the version");
  program.require_subcommand(0, 1);
  program.allow_windows_style_options(false);  // On Windows /models would be taken for a flag.
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.get_formatter()->label("REQUIRED", "");

  Command chosen;
  add_command<Inspect>(program, chosen, "inspect", "Show what is inside", help::kInspect);
  add_command<Load>(program, chosen, "load", "Load it, and report time, rate and memory",
                    help::kLoad);
  add_command<Print>(program, chosen, "print", "Print a tensor's values", help::kPrint);
  add_command<Verify>(program, chosen, "verify", "Check every rule and read every byte",
                      help::kVerify);
  add_command<Diff>(program, chosen, "diff", "Compare two checkpoints", help::kDiff);
  add_command<Convert>(program, chosen, "convert",
                       "Change the format; cast, quantise, merge, filter or reshard",
                       help::kConvert);
  add_command<Pull>(program, chosen, "pull", "Download from the Hugging Face Hub", help::kPull);
  // Scripts have read the first release's list of commands, so in a pipe the footer names these.
  const std::string group = is_terminal() ? "Commands" : "";
  add_command<Average>(program, chosen, "average", "Write a weighted sum of checkpoints",
                       help::kAverage)
      .group(group);
  add_command<Architectures>(program, chosen, "architectures", "List the families of models",
                             help::kArchitectures)
      .group(group);
  add_completion(program, chosen);
  program.footer(std::string(is_terminal() ? "" : help::kLaterCommands) + help::kProgram);

  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    const auto is_named = [&](const CLI::App* each) {
      return each->get_name() == arguments.front();
    };
    // A word that is no command goes on alone, and gets a suggestion.
    if (arguments.empty() || !program.get_subcommands(is_named).empty())
      arguments.emplace_back("--help");
  }
  std::ranges::reverse(arguments);  // CLI11 takes them from the back.
  try {
    program.parse(std::move(arguments));
    if (!program.get_subcommands().empty()) return chosen;
    return NoCommand{fitted_help(program.help())};
  } catch (const CLI::CallForHelp&) {
    return ShowText{fitted_help(program.help())};
  } catch (const CLI::CallForVersion& request) {
    return ShowText{fmt::format("{}\n", request.what())};
  } catch (const CLI::ParseError& error) {
    fail_to_parse(program, error);
  }
}

}  // namespace loadstone::cli
