#include "gpu/graph.hpp"

namespace chord {

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_.reset(stream);
}

void make_wait(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "creating an event");
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, &cudaEventDestroy);
  check_cuda(cudaEventRecord(event, earlier), "joining two streams");
  check_cuda(cudaStreamWaitEvent(later, event), "joining two streams");
}

Graph::Graph(const std::function<void(cudaStream_t)>& launches) {
  const Stream stream;
  check_cuda(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), "capturing");
  const chord_status status = guarded([&] { launches(stream.get()); });
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamEndCapture(stream.get(), &graph), "capturing");
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, &cudaGraphDestroy);
  check(status);
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaGraphInstantiate(&executable, graph), "instantiating a graph");
  graph_.reset(executable);
}

void Graph::replay() const { check_cuda(cudaGraphLaunch(graph_.get(), nullptr), "replaying a graph"); }

}  // namespace chord
