// The stand-in driver's device memory and pinned memory.

#include <sys/mman.h>

#include "core/align.h"
#include "state.h"

namespace stand_in {
namespace {

using loadstone::kMiB;

/// What an allocation takes of the device's memory.
std::size_t charge_for(std::size_t size) {
  return loadstone::round_up(size, size > kMiB ? 2 * kMiB : 512);
}

char* map_pages(std::size_t size, int protection) {
  return static_cast<char*>(mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

CUresult remove(Blocks& blocks, std::uintptr_t address,
                const std::function<void(Block&)>& release) {
  const auto found = blocks.find(address);
  if (found == blocks.end()) return fault("memory that is not held is freed");
  if (found->second.transfers_in_flight != 0) return fault("memory is freed during a copy");
  release(found->second);
  blocks.erase(found);
  return CUDA_SUCCESS;
}

CUresult pin(const Block& block) {
  if (!state().pinned.try_emplace(reinterpret_cast<std::uintptr_t>(block.bytes), block).second) {
    return fault("memory is pinned twice");
  }
  ++state().counts.pins;
  state().counts.pinned_bytes += block.size;
  return CUDA_SUCCESS;
}

}  // namespace

Place find(Blocks& blocks, std::uintptr_t address, std::size_t size) {
  auto found = blocks.upper_bound(address);
  if (found == blocks.begin()) return {};
  auto& [start, block] = *--found;
  if (address + size > start + block.size) return {};
  return {&block, block.bytes + (address - start)};
}

void drop_pins(CUcontext context) {
  std::erase_if(state().pinned, [&](const auto& entry) {
    const Block& block = entry.second;
    if (block.context != context) return false;
    state().counts.pinned_bytes -= block.size;
    if (block.is_drivers) munmap(block.bytes, block.size);
    return true;
  });
}

}  // namespace stand_in

using namespace stand_in;

void stand_in_adopt(void* bytes, std::size_t size, int device) {
  const std::lock_guard lock(state().mutex);
  const auto address = reinterpret_cast<std::uintptr_t>(bytes);
  if (size == 0) {
    remove(state().device, address, [](Block&) {});
  } else {
    state().device[address] = {size, static_cast<char*>(bytes), &state().contexts.at(device)};
  }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return fallible([&] {
    *total = kDeviceBytes;
    *free =
        kDeviceBytes - std::min(kDeviceBytes, current()->used + state().machine.free_bytes_hidden);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return fallible([&] {
    if (size == 0) return fault("no bytes are allocated");
    if (charge_for(size) > kDeviceBytes - current()->used) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<std::uintptr_t>(map_pages(size, PROT_NONE));
    state().device[*address] = {size, map_pages(size, PROT_READ | PROT_WRITE), current()};
    current()->used += charge_for(size);
    state().counts.device_bytes += charge_for(size);
    ++state().counts.allocations;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] {
    return remove(state().device, address, [&](Block& block) {
      if (block.context != current()) fault("memory is freed in another device's context");
      munmap(reinterpret_cast<void*>(address), block.size);  // NOLINT(performance-no-int-to-ptr)
      munmap(block.bytes, block.size);
      block.context->used -= charge_for(block.size);
      state().counts.device_bytes -= charge_for(block.size);
    });
  });
}

CUresult cuMemHostRegister(void* bytes, std::size_t size, unsigned /*flags*/) {
  return in_context([&] {
    if (state().machine.refuses_host_register) return CUDA_ERROR_NOT_SUPPORTED;
    return pin({size, static_cast<char*>(bytes), current()});
  });
}

CUresult cuMemHostUnregister(void* bytes) {
  return in_context([&] {
    return remove(state().pinned, reinterpret_cast<std::uintptr_t>(bytes),
                  [](const Block& block) { state().counts.pinned_bytes -= block.size; });
  });
}

CUresult cuMemHostAlloc(void** bytes, std::size_t size, unsigned /*flags*/) {
  return fallible([&] {
    *bytes = map_pages(size, PROT_READ | PROT_WRITE);
    return pin({size, static_cast<char*>(*bytes), current(), true});
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* bytes, unsigned /*flags*/) {
  return in_context([&] {
    const auto host = reinterpret_cast<std::uintptr_t>(bytes);
    *address = host;
    return find(state().pinned, host, 1).block != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
