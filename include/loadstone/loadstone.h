#pragma once

// The whole public API.

#include "loadstone/checkpoint.h"
#include "loadstone/device.h"
#include "loadstone/dtype.h"
#include "loadstone/error.h"
#include "loadstone/io.h"
#include "loadstone/memory.h"
#include "loadstone/metadata.h"
#include "loadstone/model_config.h"
#include "loadstone/models.h"
#include "loadstone/open.h"
#include "loadstone/options.h"
#include "loadstone/save.h"
#include "loadstone/scope.h"
#include "loadstone/selector.h"
#include "loadstone/stream.h"
#include "loadstone/tensor.h"
#include "loadstone/tensor_info.h"
#include "loadstone/text.h"
