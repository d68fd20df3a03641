// The optional routing check. The kernel is safe on any routing; this says what was wrong with it.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "launch/gemm_launch.hpp"

namespace chord {

using CopyToHost = std::function<void(void* to, const void* from, size_t bytes)>;

/// Throws an Error that names the first value out of range and its position.
void check_routing(const RoutedRows& rows, int experts, const CopyToHost& copy);

/// Waits for `stream`, which must not be capturing.
CopyToHost copy_after(cudaStream_t stream);

}  // namespace chord
