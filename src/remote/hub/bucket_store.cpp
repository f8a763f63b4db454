// The Hub's buckets. They have no commits, so their files can change, and none is cached.

#include "core/messages.h"
#include "remote/hub/environment.h"
#include "remote/hub/repository.h"
#include "remote/stores/remote_store.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {
namespace {

class HubBucketStore final : public RemoteStore {
 public:
  explicit HubBucketStore(const HubLocation& location)
      : RemoteStore(location.root, hub_settings()), bucket_(location, shared_client()) {}

  bool is_folder(const Path& path) const override {
    if (key_of(path) == prefix_of(path)) return true;
    if (exists(path)) return false;
    const io::FolderListing listing = list(path);
    return !listing.files.empty() || !listing.folders.empty();
  }

  io::FolderListing list(const Path& folder) const override {
    const std::string prefix = prefix_of(folder);
    return listing_under(prefix, bucket_.tree(without_last_slashes(prefix)));
  }

 private:
  Route route_to(const Path& path) const override {
    return bucket_.route_through(bucket_.link_to("", key_of(path)));
  }

  Repository bucket_;
};

}  // namespace

std::shared_ptr<const io::Store> hub_bucket_store(const HubLocation& location) {
  if (is_hub_offline()) {
    fail(ErrorCode::FileNotFound, "{}: HF_HUB_OFFLINE is set, and a bucket is never cached",
         location.root);
  }
  return std::make_shared<HubBucketStore>(location);
}

}  // namespace loadstone::remote
