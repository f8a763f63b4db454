#pragma once

#include <optional>
#include <string>

#include "remote/aws/config.h"
#include "remote/aws/keys.h"

// Roles whose keys come from the Security Token Service.

namespace loadstone::remote::aws {

struct Role {
  std::string arn{};
  std::optional<std::string> session_name{};
  std::optional<std::string> external_id{};
  std::optional<std::string> duration_seconds{};
};

/// Assumes `role` with the keys of `caller`, which are fetched anew each time.
KeySource assumed_role(const Config& config, const Role& role, KeySource caller);

/// Assumes `role` with the token in a file. The file is read each time, since its owner rotates it.
KeySource web_identity_role(const Config& config, const Role& role, const std::string& token_file);

}  // namespace loadstone::remote::aws
