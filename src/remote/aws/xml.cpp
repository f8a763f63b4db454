#include "remote/aws/xml.h"

#include <pugixml.hpp>

#include "core/messages.h"

namespace loadstone::remote::aws {
namespace {

/// After a fault, `document` holds what came before it. pugixml expands no declared entity.
bool parse_xml(pugi::xml_document& document, std::string_view xml) {
  return document.load_buffer(xml.data(), xml.size(),
                              pugi::parse_default | pugi::parse_ws_pcdata_single,
                              pugi::encoding_utf8);
}

}  // namespace

std::optional<ListingPage> listing_page_in(std::string_view xml) {
  pugi::xml_document document;
  if (!parse_xml(document, xml)) return std::nullopt;
  const pugi::xml_node result = document.child("ListBucketResult");
  if (result.empty()) return std::nullopt;
  ListingPage page{.continuation_token = result.child_value("NextContinuationToken")};
  for (const pugi::xml_node& object : result.children("Contents")) {
    page.keys.emplace_back(object.child_value("Key"));
  }
  for (const pugi::xml_node& group : result.children("CommonPrefixes")) {
    for (const pugi::xml_node& prefix : group.children("Prefix")) {
      page.keys.emplace_back(prefix.child_value());
    }
  }
  return page;
}

std::string error_code_in(std::string_view xml) {
  pugi::xml_document document;
  parse_xml(document, xml);
  const pugi::xml_node of_s3 = document.child("Error");
  return (of_s3.empty() ? document.child("ErrorResponse").child("Error") : of_s3)
      .child_value("Code");
}

Keys keys_in_sts_xml(std::string_view xml) {
  pugi::xml_document document;
  if (!parse_xml(document, xml)) fail(ErrorCode::Malformed, "its answer is not XML");
  const pugi::xml_node credentials = document.select_node("/*/*/Credentials").node();
  return keys_from_fields([&](const char* name) { return credentials.child_value(name); });
}

}  // namespace loadstone::remote::aws
