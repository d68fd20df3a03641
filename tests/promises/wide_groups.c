/* Packs groups of 64 and of 128 with the first release's header. Exits with 77 where no kernel can run. */
#include <chord/chord.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <string.h>

enum { kN = 8, kK = 256 };

/* BF16's 1, which each further kOctave doubles. */
enum { kOne = 0x3f80, kOctave = 0x80 };

/* Every weight is its group's scale: 1, 2, 4 and 8 along K, as far as there are groups. */
static int sums_to(int group, uint16_t wanted) {
  struct {
    _Alignas(16) uint16_t x[kK];
    uint16_t out[kN];
    uint16_t scales[kN * kK / 64];
    uint8_t codes[kN * kK];
    int32_t rows;
  } host = {.rows = 1}, *gpu = NULL;
  memset(host.codes, 9, sizeof host.codes);
  for (int i = 0; i < kK; ++i) host.x[i] = kOne;
  for (int i = 0; i < kN * kK / group; ++i) host.scales[i] = kOne + i % (kK / group) * kOctave;

  chord_gemm gemm = {.weights = {.experts = 1, .n = kN, .k = kK}};
  if (chord_packed_bytes(1, kN, kK, &gemm.weights.bytes) ||
      chord_workspace_bytes(1, 1, &gemm.workspace_bytes) ||
      cudaMalloc(&gemm.weights.data, gemm.weights.bytes) ||
      cudaMalloc(&gemm.workspace, gemm.workspace_bytes) ||
      cudaMemset(gemm.workspace, 0, gemm.workspace_bytes) || cudaMalloc((void**)&gpu, sizeof host) ||
      cudaMemcpy(gpu, &host, sizeof host, cudaMemcpyHostToDevice))
    return 0;
  gemm.x = gpu->x;
  gemm.out = gpu->out;
  if (chord_pack_codes(&gemm.weights, gpu->codes, gpu->scales, group, NULL) ||
      chord_masked(&gemm, &(chord_masked_routing){1, &gpu->rows, 0}) ||
      cudaMemcpy(&host, gpu, sizeof host, cudaMemcpyDeviceToHost))
    return 0;
  int right = 0;
  for (int i = 0; i < kN; ++i) right += host.out[i] == wanted;
  return right == kN;
}

int main(void) {
  enum { k960 = 0x4470, k384 = 0x43c0 };
  size_t bytes = 0;
  if (chord_workspace_bytes(1, 1, &bytes) == CHORD_UNSUPPORTED_DEVICE) return 77;
  if (sums_to(64, k960) && sums_to(128, k384)) return 0;
  fprintf(stderr, "a sum is wrong, or a call failed: %s\n", chord_last_error());
  return 1;
}
