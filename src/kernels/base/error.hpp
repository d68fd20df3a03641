// Failures are exceptions inside the library, and become a status and a message at the C boundary.
#pragma once

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "chord/chord.h"

namespace chord {

class Error : public std::runtime_error {
 public:
  Error(chord_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] chord_status status() const { return status_; }

 private:
  chord_status status_;
};

/// A file names something that only a later version of chord may know.
class Unknown : public Error {
 public:
  explicit Unknown(const std::string& message) : Error(CHORD_INVALID_ARGUMENT, message) {}
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(CHORD_INVALID_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void decline(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(CHORD_DECLINED, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws the library's last error unless `status` is CHORD_OK.
void check(chord_status status);

/// Throws if `result` is an error, and leaves no CUDA error behind for the caller's next check.
void check_cuda(cudaError_t result, const char* action);

/// Records the exception being handled as this thread's last error.
chord_status record_current_exception() noexcept;

template <class Body>
chord_status guarded(Body body) noexcept {
  try {
    body();
    return CHORD_OK;
  } catch (...) {
    return record_current_exception();
  }
}

}  // namespace chord
