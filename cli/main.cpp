#include <exception>
#include <new>
#include <string>
#include <utility>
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

int run(const NoCommand& command) {
  // A script must learn that it has failed; a person only needs to see what there is.
  if (is_terminal()) {
    write(command.help);
  } else {
    report_help(command.help);
    report_error("A command is required");
  }
  return kWrongUsage;
}

/// The library speaks of its options; the user needs the flag.
std::string remedy(ErrorCode code) {
  if (code == ErrorCode::FileExists) return "; pass --force to replace it";
  if (code == ErrorCode::LimitExceeded) return "; raise it with --limit NAME=VALUE";
  return "";
}

std::string subject_of(const ShowText& /*command*/) { return "the help"; }
std::string subject_of(const NoCommand& /*command*/) { return "the help"; }
std::string subject_of(const Architectures& /*command*/) { return "the architectures"; }
std::string subject_of(const Diff& command) { return command.a + " and " + command.b; }
std::string subject_of(const Average& command) { return command.destination; }
std::string subject_of(const auto& command) { return command.source; }

int run_program(int argc, char** argv) {
  int failure = kFailure;
  std::string subject = "the arguments";
  try {
    std::vector<std::string> arguments = io::system::start_program(argc, argv);
    if (!arguments.empty()) arguments.erase(arguments.begin());
    const Command command = parse_arguments(std::move(arguments));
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
