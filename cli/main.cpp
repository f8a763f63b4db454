#include <algorithm>
#include <exception>
#include <new>
#include <string>
#include <variant>
#include <vector>

#include "arguments.h"
#include "commands/commands.h"
#include "io/system/console.h"
#include "loadstone/error.h"
#include "terminal/console.h"

namespace loadstone::cli {
namespace {

int run(const ShowText& command) {
  write(command.text);
  return kSuccess;
}

/// The library speaks of its options; the user needs the flag.
std::string remedy(ErrorCode code) {
  if (code == ErrorCode::FileExists) return "; pass --force to replace it";
  if (code == ErrorCode::LimitExceeded) return "; raise it with --limit NAME=VALUE";
  return "";
}

std::string subject_of(const ShowText& /*command*/) { return "the help"; }
std::string subject_of(const Architectures& /*command*/) { return "the architectures"; }
std::string subject_of(const Diff& command) { return command.a + " and " + command.b; }
std::string subject_of(const Average& command) { return command.destination; }
std::string subject_of(const auto& command) { return command.source; }

int run_program(int argc, char** argv) {
  int failure = kFailure;
  std::string subject = "the arguments";
  try {
    const std::vector<std::string> arguments = io::system::start_program(argc, argv);
    std::vector<const char*> words(arguments.size());
    std::ranges::transform(arguments, words.begin(), &std::string::c_str);
    const Command command = parse_arguments(static_cast<int>(words.size()), words.data());
    if (std::holds_alternative<Diff>(command)) failure = kTrouble;
    subject = std::visit([](const auto& chosen) { return subject_of(chosen); }, command);
    const int status = std::visit([](const auto& chosen) { return run(chosen); }, command);
    flush_output();
    return status;
  } catch (const Error& error) {
    report_error(error.what() + remedy(error.code()));
    return error.code() == ErrorCode::InvalidArgument ? kWrongUsage : failure;
  } catch (const std::bad_alloc&) {
    report_error(subject + ": there is no memory to finish the command");
    return failure;
  } catch (const std::exception& error) {
    report_error(error.what());
    return failure;
  }
}

}  // namespace
}  // namespace loadstone::cli

int main(int argc, char** argv) { return loadstone::cli::run_program(argc, argv); }
