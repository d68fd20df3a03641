#include "api/buffers.hpp"

namespace chord {

void* borrow(const chord_context& context, size_t bytes) {
  void* memory = context.allocate(context.owner, bytes);
  check_pointers({{memory, 256, "the result of allocate", 0}});
  return memory;
}

void check_pointers(std::initializer_list<Buffer> buffers) {
  for (const Buffer& buffer : buffers) {
    if (buffer.pointer == nullptr && !buffer.may_be_null) refuse("{} is null", buffer.name);
    if (reinterpret_cast<uintptr_t>(buffer.pointer) % buffer.alignment != 0) {
      refuse("{} ({}) is not aligned to {} bytes", buffer.name, buffer.pointer, buffer.alignment);
    }
  }
}

void check_apart(const Buffer& written, std::initializer_list<Buffer> others) {
  const auto start = [](const Buffer& buffer) { return reinterpret_cast<intptr_t>(buffer.pointer); };
  for (const Buffer& other : others) {
    if (other.pointer != nullptr && start(other) < start(written) + written.bytes &&
        start(written) < start(other) + other.bytes) {
      refuse("{} overlaps {}, but the call would write the one while it uses the other", written.name,
             other.name);
    }
  }
}

void check_residence(std::initializer_list<Buffer> buffers, int device) {
  for (const Buffer& buffer : buffers) {
    if (buffer.pointer == nullptr) continue;
    cudaPointerAttributes attributes{};
    check_cuda(cudaPointerGetAttributes(&attributes, buffer.pointer), buffer.name);
    if (attributes.type == cudaMemoryTypeManaged) continue;
    if (attributes.type != cudaMemoryTypeDevice) refuse("{} is not in GPU memory", buffer.name);
    if (attributes.device != device) {
      refuse("{} is on GPU {}, but the current device is {}", buffer.name, attributes.device, device);
    }
  }
}

}  // namespace chord
