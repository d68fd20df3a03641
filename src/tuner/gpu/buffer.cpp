#include "gpu/buffer.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace chord {
namespace {

// As BF16 this is NaN, so a read past the end shows too.
constexpr uint8_t kGuardByte = 0xff;

size_t& guard_bytes() {
  static size_t bytes = 1024;
  return bytes;
}

}  // namespace

void DeviceBuffer::disable_guards() { guard_bytes() = 0; }

void DeviceBuffer::Free::operator()(uint8_t* memory) const { cudaFree(memory); }

DeviceBuffer::DeviceBuffer(size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  guard_bytes_ = guard_bytes();
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, bytes + 2 * guard_bytes_),
             fmt::format("allocating {} bytes", bytes).c_str());
  memory_.reset(static_cast<uint8_t*>(memory));
  check_cuda(cudaMemset(memory, kGuardByte, bytes + 2 * guard_bytes_), "writing guards");
  fill(0);
}

DeviceBuffer::Export DeviceBuffer::share() const {
  cudaIpcMemHandle_t handle{};
  check_cuda(cudaIpcGetMemHandle(&handle, memory_.get()), "sharing a buffer");
  return {{std::begin(handle.reserved), std::end(handle.reserved)}, guard_bytes_};
}

void DeviceBuffer::fill(uint8_t byte) { check_cuda(cudaMemset(data(), byte, bytes_), "filling a buffer"); }

void DeviceBuffer::write(size_t offset, const void* from, size_t bytes) {
  if (offset + bytes > bytes_) throw std::out_of_range("a write past a device buffer");
  check_cuda(cudaMemcpy(data<uint8_t>() + offset, from, bytes, cudaMemcpyHostToDevice), "copying to the GPU");
}

void DeviceBuffer::read(size_t offset, void* to, size_t bytes) const {
  if (offset + bytes > bytes_) throw std::out_of_range("a read past a device buffer");
  check_cuda(cudaMemcpy(to, data<uint8_t>() + offset, bytes, cudaMemcpyDeviceToHost), "copying from the GPU");
}

bool DeviceBuffer::guards_intact() const {
  std::vector<uint8_t> guard(guard_bytes_);
  return std::ranges::all_of(
      std::initializer_list<const uint8_t*>{memory_.get(), data<uint8_t>() + bytes_}, [&](const uint8_t* at) {
        check_cuda(cudaMemcpy(guard.data(), at, guard.size(), cudaMemcpyDeviceToHost), "reading guards");
        return std::ranges::count(guard, kGuardByte) == std::ssize(guard);
      });
}

}  // namespace chord
