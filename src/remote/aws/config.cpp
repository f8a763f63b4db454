#include "remote/aws/config.h"

#include <re2/re2.h>

#include "core/messages.h"
#include "core/strings.h"
#include "formats/sets/side_files.h"
#include "io/environment.h"
#include "io/store.h"
#include "remote/http/url.h"

namespace loadstone::remote::aws {
namespace {

std::string text_of_file(const std::string& path) {
  return formats::read_side_file(*io::local_place(path).open(), {});
}

// As in AWS's SDKs, what cannot be read counts as empty. So /dev/null turns a file off.
std::map<std::string, Section> sections_of_file(const std::string& path) {
  if (!io::local_place(path).is_readable()) return {};
  return sections_in(text_of_file(path), path);
}

std::optional<std::string> value_in(const Section& section, std::string_view key) {
  const auto found = section.find(key);
  return found == section.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<std::string> Profile::operator[](std::string_view key) const {
  return value_in(in_credentials_file.contains(key) ? in_credentials_file : in_config_file, key);
}

std::string Profile::title() const { return "the profile " + in_quotes(name); }

Config Config::read() {
  const std::string config_file =
      io::with_home(io::variable({"AWS_CONFIG_FILE"}).value_or("~/.aws/config"));
  const std::string credentials_file =
      io::with_home(io::variable({"AWS_SHARED_CREDENTIALS_FILE"}).value_or("~/.aws/credentials"));
  Config config;
  config.files_ = fmt::format("{} or {}", credentials_file, config_file);
  static const RE2 kind_and_name(R"((profile|services)\s+["']?(.+?)["']?)", RE2::Latin1);
  for (auto& [heading, section] : sections_of_file(config_file)) {
    std::string kind;
    std::string name = heading;
    if (heading != "default" && !RE2::FullMatch(heading, kind_and_name, &kind, &name)) continue;
    (kind == "services" ? config.services_[name] : config.profiles_[name].in_config_file) =
        std::move(section);
  }
  for (auto& [name, section] : sections_of_file(credentials_file)) {
    config.profiles_[name].in_credentials_file = std::move(section);
  }
  for (auto& [name, profile] : config.profiles_) profile.name = name;

  const std::optional<std::string> asked = io::variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  config.is_profile_asked_for_ = asked.has_value();
  config.profile_.name = asked.value_or("default");
  const auto chosen = config.profiles_.find(config.profile_.name);
  if (chosen != config.profiles_.end()) config.profile_ = chosen->second;
  return config;
}

const Profile& Config::profile_named(const std::string& name, std::string_view named_by) const {
  if (const auto found = profiles_.find(name); found != profiles_.end()) return found->second;
  std::vector<std::string_view> names;
  names.reserve(profiles_.size());
  for (const auto& each : profiles_) names.emplace_back(each.first);
  fail(ErrorCode::InvalidArgument, "{} names the profile {}, which is not in {}{}", named_by,
       in_quotes(name), files_, did_you_mean(name, names));
}

std::optional<std::string> Config::setting(std::initializer_list<const char*> variables,
                                           std::string_view key) const {
  const std::optional<std::string> given = io::variable(variables);
  return given ? given : profile_[key];
}

std::string Config::region() const {
  return setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region").value_or("us-east-1");
}

std::optional<std::string> Config::endpoint(const std::string& service,
                                            const char* variable) const {
  const std::optional<std::string> is_ignored =
      setting({"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"}, "ignore_configured_endpoint_urls");
  if (to_lower(is_ignored.value_or("")) == "true") return std::nullopt;
  std::optional<std::string> url = io::variable({variable, "AWS_ENDPOINT_URL"});
  if (const std::optional<std::string> services = profile_["services"]; services && !url) {
    const auto section = services_.find(*services);
    if (section == services_.end()) {
      fail(ErrorCode::InvalidArgument, "{} names the services {}, which are not in {}",
           profile_.title(), in_quotes(*services), files_);
    }
    url = value_in(section->second, service + ".endpoint_url");
  }
  if (!url) url = profile_["endpoint_url"];
  if (!url) return std::nullopt;
  const Url parts = Url::parse(*url, "AWS_ENDPOINT_URL or the endpoint_url of " + profile_.title());
  return parts.origin + without_last_slashes(parts.path);
}

HttpSettings Config::http_settings() const {
  HttpSettings settings = HttpSettings::from_environment();
  if (const std::optional<std::string> bundle = setting({"AWS_CA_BUNDLE"}, "ca_bundle")) {
    settings.trusted_file = io::with_home(*bundle);
  }
  return settings;
}

std::string amazon_endpoint(std::string_view service, std::string_view region) {
  if (!RE2::FullMatch(std::string(region), R"([\w-]+)")) {
    fail(ErrorCode::InvalidArgument, "AWS_REGION or the profile's region is {}, which is no region",
         in_quotes(region));
  }
  return fmt::format("https://{}.{}.amazonaws.com{}", service, region,
                     region.starts_with("cn-") ? ".cn" : "");
}

std::string token_in_file(const std::string& path) {
  std::string token = text_of_file(io::with_home(path));
  RE2::GlobalReplace(&token, R"(^\s+|\s+$)", "");
  return token;
}

}  // namespace loadstone::remote::aws
