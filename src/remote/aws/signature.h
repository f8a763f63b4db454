#pragma once

#include <string>

#include "remote/aws/keys.h"
#include "remote/http/request.h"

namespace loadstone::remote::aws {

/// The headers that sign `request` by AWS's Signature Version 4, as of now.
///
/// The signature covers the host, the body and the request's own `headers`. It leaves out what the
/// transport adds: Google Cloud Storage rewrites `Accept-Encoding` before it verifies.
RequestHeaders signature_of(const Request& request, const Keys& keys, const std::string& region,
                            const std::string& service);

}  // namespace loadstone::remote::aws
