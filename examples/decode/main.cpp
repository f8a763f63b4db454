// Runs a model on token ids, to show how an engine gets its weights from Loadstone.

#include <loadstone/loadstone.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <iostream>

#include "request.h"

namespace ls = loadstone;

namespace {

struct Arguments {
  std::string model;
  std::string adapter;
  std::vector<std::int64_t> tokens;
  int generate = 0;
  std::string logits;
};

void warn(const ls::Warning& warning) { std::cerr << "warning: " << warning.message << '\n'; }

std::int64_t likeliest_next(const ls::Tensor& logits) {
  const ls::Values<float> last = logits.slice({ls::Slice::at(-1)}).values<float>();
  return std::ranges::max_element(last) - last.begin();
}

/// Every name and shape is checked first. The weights then load in one pass, converted on the way.
decode::Model load(const Arguments& arguments) {
  const ls::LoadOptions options{.dtype = ls::DType::F32, .on_warning = warn};
  const bool has_adapter = !arguments.adapter.empty();
  const ls::Checkpoint checkpoint = ls::open(arguments.model);
  if (ls::models::read_config(checkpoint).architecture == "qwen3_moe") {
    // Only a `Decoder` attaches an adapter. Here it is merged as the weights load.
    return decode::load_mixture(
        has_adapter ? checkpoint.merge_lora(ls::open_adapter(arguments.adapter), ls::DType::F32)
                    : checkpoint,
        options);
  }
  decode::Model model{ls::models::load_decoder(checkpoint, options)};
  if (has_adapter) model.decoder.attach(ls::open_adapter(arguments.adapter), options);
  return model;
}

void run(const Arguments& arguments) {
  const decode::Model model = load(arguments);
  decode::Request request(model, std::ssize(arguments.tokens) + arguments.generate);
  ls::Tensor logits = request.forward(arguments.tokens);
  if (!arguments.logits.empty()) ls::save(arguments.logits, {{"logits", logits}});

  for (int left = arguments.generate; left > 0; --left) {
    const std::int64_t token = likeliest_next(logits);
    std::cout << token << (left > 1 ? ',' : '\n') << std::flush;
    if (left > 1) logits = request.forward({&token, 1});
  }
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Runs a Gemma 3, Qwen3, Qwen3-MoE, Qwen2 or Llama model in F32.",
               "loadstone-decode");
  Arguments arguments;
  app.add_option("MODEL", arguments.model, "A model folder")->required();
  app.add_option("--adapter", arguments.adapter, "A LoRA adapter to attach");
  app.add_option("--tokens", arguments.tokens, "The prompt's token ids: 1,2,3")
      ->required()
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--generate", arguments.generate, "Prints this many greedy tokens")
      ->check(CLI::Range(0, 1'000'000));
  app.add_option("--logits", arguments.logits, "Saves the prompt's logits to this file");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  run(arguments);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
