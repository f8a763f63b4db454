#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "remote/aws/ini.h"
#include "remote/http/settings.h"

namespace loadstone::remote::aws {

/// The sections of one name in the two files. Either may be empty.
struct Profile {
  std::string name{};
  Section in_credentials_file{};
  Section in_config_file{};

  /// The credentials file's value, or else the config file's.
  std::optional<std::string> operator[](std::string_view key) const;
  /// `the profile "name"`
  std::string title() const;
};

/// AWS's config and credentials files as they were when read, and the variables that override them.
class Config {
 public:
  /// A file that is not there or cannot be read counts as empty.
  static Config read();

  /// The profile that `AWS_PROFILE` names, or else `default`. It is empty if no file has it.
  const Profile& profile() const noexcept { return profile_; }
  bool is_profile_asked_for() const noexcept { return is_profile_asked_for_; }
  /// Throws if no file has it. `named_by` is the variable or the setting that gave the name.
  const Profile& profile_named(const std::string& name, std::string_view named_by) const;
  /// The two paths, for a message.
  const std::string& files() const noexcept { return files_; }

  /// The first of the variables that is set, or else the profile's value of `key`.
  std::optional<std::string> setting(std::initializer_list<const char*> variables,
                                     std::string_view key) const;
  std::string region() const;
  /// Where `service`, such as `s3`, is to be found in place of Amazon's, with no slash at the end.
  std::optional<std::string> endpoint(const std::string& service, const char* variable) const;
  HttpSettings http_settings() const;

 private:
  std::string files_;
  std::map<std::string, Profile> profiles_;
  std::map<std::string, Section> services_;
  Profile profile_;
  bool is_profile_asked_for_ = false;
};

/// `https://s3.eu-west-1.amazonaws.com`
std::string amazon_endpoint(std::string_view service, std::string_view region);

/// The text of a file that holds a token, without the white space around it.
std::string token_in_file(const std::string& path);

}  // namespace loadstone::remote::aws
