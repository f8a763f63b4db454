#include "remote/aws/chain.h"

#include <set>

#include "core/align.h"
#include "core/messages.h"
#include "io/command.h"
#include "io/environment.h"
#include "remote/aws/metadata.h"
#include "remote/aws/sts.h"

namespace loadstone::remote::aws {
namespace {

using MaybeSource = std::optional<KeySource>;

KeySource fixed_keys(std::string name, Keys keys) {
  return {std::move(name), [keys = std::move(keys)] { return keys; }};
}

MaybeSource keys_in_variables() {
  const auto id = io::variable({"AWS_ACCESS_KEY_ID"});
  const auto secret = io::variable({"AWS_SECRET_ACCESS_KEY"});
  if (id.has_value() != secret.has_value()) {
    fail(ErrorCode::InvalidArgument,
         "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  }
  if (!id) return std::nullopt;
  return fixed_keys("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                    {*id, *secret, io::variable({"AWS_SESSION_TOKEN"}).value_or("")});
}

/// All of the keys come from one file's section, so that two files' halves never mix.
MaybeSource keys_in_section(const Profile& profile, Section section, std::string_view file) {
  const std::string name = fmt::format("{} in the {} file", profile.title(), file);
  Keys keys{section["aws_access_key_id"], section["aws_secret_access_key"],
            section["aws_session_token"]};
  if (keys.access_key_id.empty() != keys.secret_access_key.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{} needs both aws_access_key_id and aws_secret_access_key, or neither", name);
  }
  if (keys.access_key_id.empty()) return std::nullopt;
  return fixed_keys(name, std::move(keys));
}

[[noreturn]] void refuse_sign_in(const Profile& profile, std::string_view method) {
  fail(ErrorCode::Unsupported,
       "{} signs in with {}, which Loadstone leaves to AWS's own program: choose with AWS_PROFILE "
       "another profile that has `credential_process = aws configure export-credentials --profile "
       "{}`",
       profile.title(), method, in_quotes(profile.name));
}

/// Follows a profile, and those that it names, to a source.
class ProfileWalk {
 public:
  explicit ProfileWalk(const Config& config) : config_(config) {}

  /// The variables of a web identity count only for the chosen profile, not for a `source_profile`.
  MaybeSource from_chosen_profile() {
    const Profile& profile = config_.profile();
    if (has_role_to_assume(profile)) return role_of(profile);
    const auto token_file =
        config_.setting({"AWS_WEB_IDENTITY_TOKEN_FILE"}, "web_identity_token_file");
    if (!token_file) return own_keys_of(profile);
    return web_identity(*token_file, config_.setting({"AWS_ROLE_ARN"}, "role_arn"),
                        config_.setting({"AWS_ROLE_SESSION_NAME"}, "role_session_name"));
  }

 private:
  static bool has_role_to_assume(const Profile& profile) {
    return profile["role_arn"] && !profile["web_identity_token_file"];
  }

  KeySource web_identity(const std::string& token_file, const std::optional<std::string>& arn,
                         const std::optional<std::string>& session_name) const {
    if (!arn) {
      fail(ErrorCode::InvalidArgument,
           "the web identity in {} needs AWS_ROLE_ARN, or role_arn in its profile", token_file);
    }
    return web_identity_role(config_, {*arn, session_name}, token_file);
  }

  MaybeSource own_keys_of(const Profile& profile) const {
    if (const auto token_file = profile["web_identity_token_file"]) {
      return web_identity(*token_file, profile["role_arn"], profile["role_session_name"]);
    }
    if (MaybeSource keys = keys_in_section(profile, profile.in_credentials_file, "credentials"))
      return keys;
    if (const auto command = profile["credential_process"]) {
      return KeySource{"the credential_process of " + profile.title(), [command = *command] {
                         return keys_in_process_json(io::output_of_command(command, kMiB));
                       }};
    }
    if (MaybeSource keys = keys_in_section(profile, profile.in_config_file, "config")) return keys;
    // The SDKs try these two sooner. Tools that sign in for them write keys into the same profile.
    if (profile["sso_account_id"] || profile["sso_role_name"]) refuse_sign_in(profile, "SSO");
    if (profile["login_session"]) refuse_sign_in(profile, "`aws login`");
    if (profile["credential_source"]) return credential_source_of(profile);
    return std::nullopt;
  }

  KeySource role_of(const Profile& profile) {
    if (!visited_.insert(profile.name).second) {
      fail(ErrorCode::InvalidArgument, "source_profile leads in a circle through {}",
           profile.title());
    }
    if (profile["mfa_serial"]) refuse_sign_in(profile, "an MFA code");
    if (profile["source_profile"].has_value() == profile["credential_source"].has_value()) {
      fail(ErrorCode::InvalidArgument,
           "{} has a role_arn, so it needs exactly one of source_profile and credential_source",
           profile.title());
    }
    return assumed_role(
        config_,
        {*profile["role_arn"], profile["role_session_name"], profile["external_id"],
         profile["duration_seconds"]},
        profile["source_profile"] ? source_profile_of(profile) : credential_source_of(profile));
  }

  // A source's own keys come before its role, which lets a profile be its own source.
  KeySource source_profile_of(const Profile& profile) {
    const Profile& source = config_.profile_named(*profile["source_profile"],
                                                  "the source_profile of " + profile.title());
    if (has_role_to_assume(source) && !source["aws_access_key_id"]) return role_of(source);
    if (MaybeSource keys = own_keys_of(source)) return std::move(*keys);
    fail(ErrorCode::InvalidArgument, "{}, the source_profile of {}, has no credentials",
         source.title(), profile.title());
  }

  KeySource credential_source_of(const Profile& profile) const {
    const std::string name = *profile["credential_source"];
    const auto require = [&](MaybeSource source, std::string_view lack) {
      if (source) return std::move(*source);
      fail(ErrorCode::InvalidArgument, "the credential_source of {} is {}, but {}", profile.title(),
           in_quotes(name), lack);
    };
    if (name == "Environment") return require(keys_in_variables(), "AWS_ACCESS_KEY_ID is not set");
    if (name == "EcsContainer") {
      return require(container_role(config_), "no AWS_CONTAINER_CREDENTIALS_* variable is set");
    }
    if (name == "Ec2InstanceMetadata") {
      return require(instance_role(config_, true), "AWS_EC2_METADATA_DISABLED is true");
    }
    return require(std::nullopt, "it must be Environment, EcsContainer or Ec2InstanceMetadata");
  }

  const Config& config_;
  std::set<std::string> visited_;
};

MaybeSource first_source(const Config& config) {
  if (MaybeSource source = keys_in_variables()) return source;
  if (config.is_profile_asked_for()) config.profile_named(config.profile().name, "AWS_PROFILE");
  if (MaybeSource source = ProfileWalk(config).from_chosen_profile()) return source;
  if (MaybeSource source = container_role(config)) return source;
  return instance_role(config, false);
}

}  // namespace

Identity find_identity(const Config& config, const std::string& place) {
  MaybeSource source;
  try {
    source = first_source(config);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported || config.is_profile_asked_for())
      fail_at(place, error);
    // A default profile that Loadstone cannot use does not keep anyone from a public bucket.
    return {nullptr, fmt::format("the request was not signed, since {}", error.what())};
  }
  if (source) {
    return {std::make_shared<KeyCache>(place, *source),
            fmt::format("the credentials came from {}; check them, the key and the region. A "
                        "public bucket needs no credentials: to leave profiles out, set "
                        "AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE to /dev/null",
                        source->name)};
  }
  const std::string tried = fmt::format(
      "there are no credentials in AWS_ACCESS_KEY_ID, AWS_WEB_IDENTITY_TOKEN_FILE, {} of {}, or "
      "AWS_CONTAINER_CREDENTIALS_*; an instance's role is tried only if "
      "AWS_EC2_METADATA_DISABLED=false",
      config.profile().title(), config.files());
  if (config.is_profile_asked_for()) {
    fail(ErrorCode::AccessDenied, "{}: AWS_PROFILE is set, but {}", place, tried);
  }
  return {nullptr, "the request was not signed, since " + tried};
}

}  // namespace loadstone::remote::aws
