// Failures as Python's exceptions.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <stdexcept>

#include "chord/chord.h"

namespace chord::python {

class UnsupportedDevice : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Raises ValueError.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
}

inline void check(chord_status status) {
  if (status == CHORD_OK) return;
  if (status == CHORD_UNSUPPORTED_DEVICE) throw UnsupportedDevice(chord_last_error());
  if (status == CHORD_INVALID_ARGUMENT || status == CHORD_INVALID_SETTING) refuse("{}", chord_last_error());
  throw std::runtime_error(chord_last_error());
}

/// Leaves no CUDA error behind for PyTorch's next check.
inline void check_cuda(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(fmt::format("{}: {}", action, cudaGetErrorString(result)));
}

inline int64_t within(int64_t value, int64_t low, int64_t high, const char* name) {
  if (value < low || value > high) refuse("{} is {}, but must be from {} to {}", name, value, low, high);
  return value;
}

}  // namespace chord::python
