#include "base/error.hpp"

namespace chord {
namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

}  // namespace

void check(chord_status status) {
  if (status != CHORD_OK) throw Error(status, chord_last_error());
}

void check_cuda(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  throw Error(CHORD_CUDA_ERROR, fmt::format("{}: {}", action, cudaGetErrorString(result)));
}

chord_status record_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    last_error() = error.what();
    return error.status();
  } catch (const std::exception& error) {
    last_error() = error.what();
    return CHORD_INTERNAL_ERROR;
  }
}

}  // namespace chord

const char* chord_last_error() { return chord::last_error().c_str(); }
const char* chord_version() { return CHORD_VERSION; }
