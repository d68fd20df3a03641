// NVIDIA libraries that are opened on first use, so that the program starts without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "base/error.hpp"

namespace chord {

class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& file) : handle_(dlopen(file.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw Error(CHORD_UNSUPPORTED_DEVICE, dlerror());
  }

  /// Calls a function of type Signature that returns 0 on success.
  template <class Signature, class... Args>
  void call(const char* name, Args... args) const {
    auto* function = reinterpret_cast<Signature*>(dlsym(handle_, name));
    if (function == nullptr) throw Error(CHORD_UNSUPPORTED_DEVICE, dlerror());
    if (const auto status = static_cast<int>(function(args...)); status != 0) {
      throw Error(CHORD_CUDA_ERROR, fmt::format("{} failed with status {}", name, status));
    }
  }

 private:
  void* handle_;
};

}  // namespace chord
