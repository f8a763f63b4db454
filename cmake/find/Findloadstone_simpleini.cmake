# SimpleIni is used as a header alone. Its pkg-config file would link ICU.

find_path(LOADSTONE_SIMPLEINI_INCLUDE_DIR SimpleIni.h)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(loadstone_simpleini REQUIRED_VARS LOADSTONE_SIMPLEINI_INCLUDE_DIR)
