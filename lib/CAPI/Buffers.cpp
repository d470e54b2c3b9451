//===- Buffers.cpp - Memory for hosts that have no allocator for a GPU ----===//

#include "Objects.h"
#include "quant-opt/Runtime/Device.h"

#include <algorithm>

using namespace quant_opt::capi;
using namespace quant_opt::runtime;

struct QuantOptBuffer {
  std::optional<Device> gpu;
  Resource memory;
  size_t bytes;
};

static Resource allocateOnHost(size_t bytes) {
  void *memory = nullptr;
  if (posix_memalign(&memory, QUANT_OPT_WORKSPACE_ALIGNMENT,
                     std::max<size_t>(bytes, 1)) != 0)
    throw std::bad_alloc();
  return {memory, std::free};
}

QuantOptError *quantOptCreateBuffer(int device, size_t bytes,
                                    const void *contents,
                                    QuantOptBuffer **buffer) {
  return guard([&] {
    *nonNull(buffer, "buffer") = nullptr;
    std::span source(static_cast<const uint8_t *>(contents),
                     contents ? bytes : 0);
    if (device == QUANT_OPT_CPU) {
      Resource memory = allocateOnHost(bytes);
      std::ranges::copy(source, static_cast<uint8_t *>(memory.get()));
      *buffer = new QuantOptBuffer{std::nullopt, memory, bytes};
      return;
    }
    Device gpu(device);
    *buffer = new QuantOptBuffer{
        gpu, source.empty() ? gpu.allocate(bytes) : gpu.upload(source), bytes};
  });
}

void quantOptDestroyBuffer(QuantOptBuffer *buffer) { delete buffer; }

void *quantOptGetBufferData(const QuantOptBuffer *buffer) {
  return buffer ? buffer->memory.get() : nullptr;
}

QuantOptError *quantOptReadBuffer(const QuantOptBuffer *buffer,
                                  void *contents) {
  return guard([&] {
    if (nonNull(buffer, "buffer")->bytes == 0)
      return;
    std::span target(static_cast<uint8_t *>(nonNull(contents, "contents")),
                     buffer->bytes);
    if (buffer->gpu)
      buffer->gpu->download(buffer->memory.get(), target);
    else
      std::copy_n(static_cast<const uint8_t *>(buffer->memory.get()),
                  target.size(), target.begin());
  });
}
