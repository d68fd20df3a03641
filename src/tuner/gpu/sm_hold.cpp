#include "gpu/sm_hold.hpp"

#include <cuda.h>

#include "gpu/shared_library.hpp"
#include "launch/device.hpp"
#include "launch/loading.hpp"
#include "served/shapes.hpp"

namespace chord {
namespace {

int held = 0;

}  // namespace

// An SM limit alone would not do: the hardware spreads two CTAs for each of 100 SMs over all 132.
void hold_to_sms(int sms) {
  const Device& device = current_device();
  check_range(sms, 2, device.target.sms, "--sms");
  const SharedLibrary driver("libcuda.so.1");
  CUdevResource all{};
  CUdevResource part{};
  unsigned parts = 1;
  driver.call<decltype(cuDeviceGetDevResource)>("cuDeviceGetDevResource", device.ordinal, &all,
                                                CU_DEV_RESOURCE_TYPE_SM);
  driver.call<decltype(cuDevSmResourceSplitByCount)>("cuDevSmResourceSplitByCount", &part, &parts, &all,
                                                     nullptr, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING,
                                                     sms);
  const auto given = static_cast<int>(part.sm.smCount);
  if (given != sms) refuse("--sms is {}, but the nearest part of this GPU has {} SMs", sms, given);

  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  driver.call<decltype(cuDevResourceGenerateDesc)>("cuDevResourceGenerateDesc", &description, &part, 1U);
  driver.call<decltype(cuGreenCtxCreate)>("cuGreenCtxCreate", &green, description, device.ordinal,
                                          CU_GREEN_CTX_DEFAULT_STREAM);
  driver.call<decltype(cuCtxFromGreenCtx)>("cuCtxFromGreenCtx", &context, green);
  driver.call<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent", context);
  load_kernels(device.target.arch);
  held = sms;
}

int held_sms() { return held; }

}  // namespace chord
