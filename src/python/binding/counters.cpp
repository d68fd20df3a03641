#include "counters.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "errors.hpp"
#include "stream.hpp"
#include "tensor.hpp"

namespace chord::python {
namespace {

constexpr size_t kSlabBytes = size_t{2} << 20;  // the least that the driver hands out

using User = std::tuple<int, unsigned long long, unsigned long long>;  // device, capture or 0, stream

struct Pool {
  std::mutex mutex;
  std::map<User, void*> lent;
  std::map<int, std::vector<void*>> free;  // for each device
};

/// Never destroyed, since graphs may give their counters back during exit.
Pool& pool() {
  static Pool& instance = *new Pool;
  return instance;
}

// Not from PyTorch's allocator, whose current pool may be a graph's, or one that an engine discards to sleep.
// A captured memset would run only when that one graph does, so the zeroing goes to a stream of its own.
char* allocate_slab(bool capturing) {
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  cudaError_t result = cudaMalloc(&memory, kSlabBytes);
  if (result == cudaErrorMemoryAllocation && !capturing) {
    cudaGetLastError();
    empty_torch_cache();
    result = cudaMalloc(&memory, kSlabBytes);
  }
  check_cuda(result, "allocating counters");
  cudaStream_t stream = new_stream();
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, &cudaStreamDestroy);
  check_cuda(cudaMemsetAsync(memory, 0, kSlabBytes, stream), "zeroing counters");
  check_cuda(cudaStreamSynchronize(stream), "zeroing counters");
  return static_cast<char*>(memory);
}

/// CUDA calls this when the last launch of a destroyed graph has ended.
void return_to_pool(void* user) {
  const std::unique_ptr<User> owner(static_cast<User*>(user));
  const std::lock_guard lock(pool().mutex);
  pool().free[std::get<0>(*owner)].push_back(pool().lent.extract(*owner).mapped());
}

void return_to_pool_after(cudaGraph_t graph, const User& user) {
  cudaUserObject_t object = nullptr;
  check_cuda(
      cudaUserObjectCreate(&object, new User(user), &return_to_pool, 1, cudaUserObjectNoDestructorSync),
      "tying counters to a graph");
  check_cuda(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
             "tying counters to a graph");
}

}  // namespace

Capture::Capture(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  check_cuda(cudaStreamGetCaptureInfo(stream, &status, &id, &graph), "asking whether the stream is captured");
  if (status != cudaStreamCaptureStatusActive) id = 0, graph = nullptr;
}

void* counters_for(int device, cudaStream_t stream, const Capture& capture, size_t bytes) {
  // A handle will not do outside a capture: all threads' default streams have the same, and a new stream may
  // get that of one which is destroyed but still busy.
  unsigned long long stream_id = reinterpret_cast<uintptr_t>(stream);
  if (capture.graph == nullptr) check_cuda(cudaStreamGetId(stream, &stream_id), "identifying the stream");
  const User user{device, capture.id, stream_id};

  std::unique_lock lock(pool().mutex);
  if (const auto found = pool().lent.find(user); found != pool().lent.end()) return found->second;
  std::vector<void*>& free = pool().free[device];
  if (free.empty()) {
    lock.unlock();  // emptying PyTorch's cache lets other threads run
    char* slab = allocate_slab(capture.graph != nullptr);
    lock.lock();
    for (size_t start = 0; start + bytes <= kSlabBytes; start += bytes) free.push_back(slab + start);
  }
  const auto [place, is_new] = pool().lent.try_emplace(user, free.back());
  void* counters = place->second;
  if (is_new) free.pop_back();
  lock.unlock();
  if (is_new && capture.graph != nullptr) return_to_pool_after(capture.graph, user);
  return counters;
}

}  // namespace chord::python
