#pragma once

#include <optional>

#include "remote/aws/config.h"
#include "remote/aws/keys.h"

// Roles whose keys come from a metadata service beside this process. Neither function makes a
// request: only the source's `fetch` does, and never through a proxy.

namespace loadstone::remote::aws {

/// The role of an ECS task or an EKS pod. Nothing unless a variable gives its address.
std::optional<KeySource> container_role(const Config& config);

/// The role of an EC2 instance, by IMDSv2. Nothing unless the profile or a variable asks for it, or
/// if `AWS_EC2_METADATA_DISABLED` forbids it.
std::optional<KeySource> instance_role(const Config& config, bool profile_asks);

}  // namespace loadstone::remote::aws
