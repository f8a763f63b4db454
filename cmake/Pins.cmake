# The version of each dependency that a build fetches, and how that is built. OPTIONS go to its own
# CMake project, or to the one of its name in recipes/.

set(github https://github.com)

loadstone_pin(fmt
  URL ${github}/fmtlib/fmt/archive/refs/tags/10.1.1.tar.gz
  URL_HASH SHA256=78b8c0a72b1c35e4443a7e308df52498252d1cefc2b08c9a97bc9ee6cfe61f8b
  OPTIONS FMT_TEST=OFF FMT_DOC=OFF)
loadstone_pin(simdjson
  URL ${github}/simdjson/simdjson/archive/refs/tags/v3.12.3.tar.gz
  URL_HASH SHA256=d0af071f2f4187d8b26b556e83ef832b634bd5feb4e2f537b9dabbd334d4e334
  OPTIONS SIMDJSON_DEVELOPER_MODE=OFF)
loadstone_pin(highway
  URL ${github}/google/highway/archive/refs/tags/1.2.0.tar.gz
  URL_HASH SHA256=7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
  OPTIONS HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF)
# Later releases need Abseil.
loadstone_pin(re2
  URL ${github}/google/re2/archive/refs/tags/2022-06-01.tar.gz
  URL_HASH SHA256=f89c61410a072e5cbcf8c27e3a778da7d6fd2f2b5b1445cd4f4508bee946ab0f
  OPTIONS RE2_BUILD_TESTING=OFF)
loadstone_pin(zlib
  URL ${github}/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
  URL_HASH SHA256=9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
loadstone_pin(libdeflate
  URL ${github}/ebiggers/libdeflate/archive/refs/tags/v1.23.tar.gz
  URL_HASH SHA256=1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f
  OPTIONS LIBDEFLATE_BUILD_SHARED_LIB=OFF LIBDEFLATE_BUILD_GZIP=OFF)
loadstone_pin(json
  URL ${github}/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
  URL_HASH SHA256=0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406
  OPTIONS JSON_BuildTests=OFF)
loadstone_pin(openssl
  URL ${github}/openssl/openssl/releases/download/openssl-3.5.9/openssl-3.5.9.tar.gz
  URL_HASH SHA256=603f5602e2eef00d77fbd429d34dcd5822bb301757a1bc9cdb24c670f1eb859a)
# It gets no path of certificates, since the library looks for them where it runs.
loadstone_pin(curl
  URL ${github}/curl/curl/releases/download/curl-8_23_0/curl-8.23.0.tar.gz
  URL_HASH SHA256=e3de77cfa6367083c776a26647fc9f633b538c06c3baa73d931a252ac8f72b49
  OPTIONS HTTP_ONLY=ON CURL_USE_OPENSSL=ON CURL_CA_BUNDLE=none CURL_CA_PATH=none
          CURL_DISABLE_CA_SEARCH=ON CURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON CURL_USE_PKGCONFIG=OFF
          BUILD_CURL_EXE=OFF BUILD_EXAMPLES=OFF BUILD_LIBCURL_DOCS=OFF BUILD_MISC_DOCS=OFF
          CURL_ZLIB=OFF CURL_BROTLI=OFF CURL_ZSTD=OFF CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF
          USE_NGHTTP2=OFF USE_LIBIDN2=OFF PICKY_COMPILER=OFF CMAKE_UNITY_BUILD=ON)
if(APPLE AND CMAKE_CROSSCOMPILING)
  list(APPEND loadstone_pin_curl ENABLE_IPV6=OFF) # With it, libcurl needs a framework of the SDK.
endif()
loadstone_pin(pugixml
  URL ${github}/zeux/pugixml/archive/refs/tags/v1.14.tar.gz
  URL_HASH SHA256=610f98375424b5614754a6f34a491adbddaaec074e9044577d965160ec103d2e)
loadstone_pin(simpleini
  GIT_REPOSITORY ${github}/brofield/simpleini.git GIT_TAG v4.22)
loadstone_pin(cli11
  URL ${github}/CLIUtils/CLI11/archive/refs/tags/v2.4.1.tar.gz
  URL_HASH SHA256=73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58
  OPTIONS CLI11_BUILD_TESTS=OFF CLI11_BUILD_EXAMPLES=OFF CLI11_BUILD_DOCS=OFF)

# For the tests and the examples.
loadstone_pin(googletest
  URL ${github}/google/googletest/archive/refs/tags/v1.16.0.tar.gz
  URL_HASH SHA256=78c676fc63881529bf97bf9d45948d905a66833fbfa5318ea2cd7478cb98f399
  OPTIONS gtest_force_shared_crt=ON CMAKE_CXX_FLAGS_RELEASE=)
loadstone_pin(rapidcheck
  GIT_REPOSITORY ${github}/emil-e/rapidcheck.git GIT_TAG a5724ea
  OPTIONS RC_ENABLE_GTEST=ON CMAKE_CXX_FLAGS_RELEASE=)
loadstone_pin(eigen
  URL https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
  URL_HASH SHA256=b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626)
