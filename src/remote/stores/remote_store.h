#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/store.h"
#include "remote/http/http_file.h"

namespace loadstone::remote {

/// What the services share. Each file is opened once, so all who read it see one version.
class RemoteStore : public io::Store {
 public:
  std::shared_ptr<Source> open(const Path& path) const override;
  /// Servers that do not list their files often refuse a missing one, rather than say so.
  bool exists(const Path& path) const override;
  std::string version(const Path& path, const Source& opened) const override;
  void expect(std::span<const Path> paths) const override;
  std::vector<Warning> warnings() const override;

 protected:
  /// Every path begins with `root`.
  RemoteStore(std::string root, HttpSettings settings)
      : root_(std::move(root)), client_(std::make_shared<Client>(std::move(settings))) {}

  const std::string& root() const noexcept { return root_; }
  Client& client() const noexcept { return *client_; }
  const std::shared_ptr<Client>& shared_client() const noexcept { return client_; }
  /// What follows the root and its slash.
  std::string key_of(const Path& path) const;
  /// The same for a folder: empty, or ending in a slash.
  std::string prefix_of(const Path& folder) const;

  /// It holds nothing of the store, which holds it.
  virtual Route route_to(const Path& path) const = 0;

 private:
  struct Outcome {
    std::shared_ptr<HttpFile> file{};
    std::optional<Error> refusal{};
  };

  Outcome outcome_of(const Path& path) const;

  const std::string root_;
  const std::shared_ptr<Client> client_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Outcome> outcomes_;
};

/// The entries of the folder `prefix`, out of the keys of a service that has no folders.
io::FolderListing listing_under(const std::string& prefix, const std::vector<std::string>& keys);

}  // namespace loadstone::remote
