// The launch of a kernel that takes one argument.
#pragma once

#include "chord/chord.h"

namespace chord {

struct KernelLaunch {
  const void* entry;
  int blocks;
  int threads;
  int shared_bytes;
  chord_stream stream;
  bool starts_early;         // see ptx/grid.cuh
  bool cooperative = false;  // all its CTAs run at once; or else it throws CHORD_DECLINED
};

void launch_kernel(const KernelLaunch& launch, void* argument);

}  // namespace chord
