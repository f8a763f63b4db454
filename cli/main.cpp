#include <csignal>
#include <exception>
#include <new>
#include <string>
#include <variant>

#include "arguments.h"
#include "commands/commands.h"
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

int run_program(int argc, const char* const* argv) {
  int failure = kFailure;
  std::string subject = "the arguments";
  try {
    const Command command = parse_arguments(argc, argv);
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

int main(int argc, char** argv) {
  // A file past `ulimit -f` is then a failed write, which is cleaned up, rather than a kill.
  std::signal(SIGXFSZ, SIG_IGN);
  return loadstone::cli::run_program(argc, argv);
}
