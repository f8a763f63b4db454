# OpenSSL is built by Perl and make. This leaves out what HTTPS and hashing do not need, and all that
# would load code or settings from a path of the machine that built it.
cmake_minimum_required(VERSION 3.22)
project(openssl LANGUAGES C)

find_package(Perl REQUIRED)
find_program(MAKE NAMES nmake make mingw32-make REQUIRED)

set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_OSX_ARCHITECTURES)
  set(processor ${CMAKE_OSX_ARCHITECTURES})
endif()
if(MSVC)
  set(platform VC-WIN64A)
elseif(MINGW)
  set(platform mingw64)
elseif(APPLE)
  set(platform darwin64-${processor}-cc)
elseif(CMAKE_CROSSCOMPILING)
  set(platform linux-${processor})
endif()

set(left_out
  shared module dso engine autoload-config legacy apps docs tests async ui-console quic dtls comp
  cms cmp ct ts srp srtp ocsp ec2m slh-dsa aria bf blake2 camellia cast idea md4 mdc2 rc2 rc4 rmd160
  seed sm2 sm3 sm4 whirlpool argon2 scrypt siv ocb)
list(TRANSFORM left_out PREPEND no-)
if(NOT MSVC)
  set(tools CC=${CMAKE_C_COMPILER} AR=${CMAKE_AR} RANLIB=${CMAKE_RANLIB}
            "CFLAGS=-O2 -fPIC ${CMAKE_C_FLAGS}")
  set(jobs -j${JOBS})
endif()

add_custom_target(openssl ALL VERBATIM
  COMMAND ${PERL_EXECUTABLE} ${SOURCE}/Configure ${platform} ${left_out} ${tools}
          --prefix=${CMAKE_INSTALL_PREFIX} --libdir=lib --openssldir=/nonexistent
  COMMAND ${MAKE} ${jobs} build_libs
  COMMAND ${MAKE} install_dev)
install(CODE "") # The target has installed it.
