#pragma once

// The whole public API. Source that is written against a release compiles with every later one:
// - A struct only gains fields, at its end, and an enum only gains values. `NamedTensor` and
//   `MetadataValue::Variant` never change.
// - The namespaces `detail`, `engine`, `binding` and `lora`, and whatever takes their types, are no
//   API. Nor are `models::ModelBinder` and `StopCheck::State`, which are only declared.

#include "loadstone/adapter.h"
#include "loadstone/architectures.h"
#include "loadstone/average.h"
#include "loadstone/checkpoint.h"
#include "loadstone/convert.h"
#include "loadstone/device.h"
#include "loadstone/diff.h"
#include "loadstone/dtype.h"
#include "loadstone/error.h"
#include "loadstone/io.h"
#include "loadstone/memory.h"
#include "loadstone/metadata.h"
#include "loadstone/model_config.h"
#include "loadstone/model_gguf.h"
#include "loadstone/model_names.h"
#include "loadstone/model_weights.h"
#include "loadstone/models.h"
#include "loadstone/open.h"
#include "loadstone/options.h"
#include "loadstone/pull.h"
#include "loadstone/quantization.h"
#include "loadstone/save.h"
#include "loadstone/save_from_ranks.h"
#include "loadstone/scope.h"
#include "loadstone/selector.h"
#include "loadstone/sharding.h"
#include "loadstone/stop.h"
#include "loadstone/stream.h"
#include "loadstone/tensor.h"
#include "loadstone/tensor_info.h"
#include "loadstone/tensor_parallel.h"
#include "loadstone/text.h"
#include "loadstone/values.h"
#include "loadstone/verify.h"
