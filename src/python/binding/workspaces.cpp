#include "workspaces.hpp"

#include <map>
#include <memory>

#include "api/device.hpp"
#include "api/error.hpp"
#include "api/workspace.hpp"

namespace chord::python {
namespace {

/// Lets this thread allocate and synchronise while one of its streams is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// A stream's first call may be inside a capture. A captured memset would run only when that one graph does,
// so the zeroing goes to a stream of its own. Graphs hold the address, so the memory is never freed.
void* allocate_zeroed(size_t bytes) {
  const RelaxedCapture relaxed;
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, &cudaStreamDestroy);
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, bytes), "allocating a workspace");
  check_cuda(cudaMemsetAsync(memory, 0, bytes, stream), "zeroing a workspace");
  check_cuda(cudaStreamSynchronize(stream), "zeroing a workspace");
  return memory;
}

}  // namespace

void attach_workspace(chord_gemm& gemm) {
  static std::map<std::pair<int, chord_stream>, void*> workspaces;
  const Device& device = current_device();
  gemm.workspace_bytes = WorkspaceLayout(device.target.sms, CHORD_MAX_ROWS).bytes;
  void*& workspace = workspaces[{device.ordinal, gemm.stream}];
  if (workspace == nullptr) workspace = allocate_zeroed(gemm.workspace_bytes);
  gemm.workspace = workspace;
}

}  // namespace chord::python
