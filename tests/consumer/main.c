/* Packs two experts, routes three tokens, and checks the result. Exits with 77 where there is no GPU. */
#include <chord/chord.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kExperts = 2, kN = 8, kK = 32, kTokens = 3, kBlock = 8 };
enum { kOne = 0x3f80, kPlus32 = 0x4200, kMinus64 = 0xc280 }; /* BF16 */

static void check(chord_status status) {
  if (status == CHORD_OK) return;
  fprintf(stderr, "chord: %s\n", chord_last_error());
  exit(status == CHORD_UNSUPPORTED_DEVICE ? 77 : 1);
}

/* A copy of `values`, or zeros. */
static void* on_gpu(const void* values, size_t bytes) {
  void* memory = NULL;
  if (cudaMalloc(&memory, bytes) != cudaSuccess) exit(1);
  if ((values ? cudaMemcpy(memory, values, bytes, cudaMemcpyHostToDevice) : cudaMemset(memory, 0, bytes)) !=
      cudaSuccess)
    exit(1);
  return memory;
}

int main(void) {
  uint8_t codes[kExperts * kN * kK];
  uint16_t ones[kTokens * kK];
  uint16_t out[kTokens * kN];
  for (int i = 0; i < kExperts * kN * kK; ++i) codes[i] = i < kN * kK ? 9 : 6; /* weights of 1, then of -2 */
  for (int i = 0; i < kTokens * kK; ++i) ones[i] = kOne;

  chord_packed weights = {.size = sizeof weights, .experts = kExperts, .n = kN, .k = kK};
  chord_context context = {.size = sizeof context};
  check(chord_packed_size(&weights, &weights.bytes));
  check(chord_workspace_bytes(kTokens, 1, &context.workspace_bytes));
  weights.data = on_gpu(NULL, weights.bytes);
  context.workspace = on_gpu(NULL, context.workspace_bytes);
  const chord_source source = {.size = sizeof source,
                               .codes = on_gpu(codes, sizeof codes),
                               .scales = on_gpu(ones, sizeof ones),
                               .group_size = 32};
  check(chord_pack(&weights, &source, NULL));

  /* Tokens 0 and 2 go to expert 0, and token 1 to expert 1. An id of 3 is padding. */
  const int32_t sorted_ids[2 * kBlock] = {0, 2, 3, 3, 3, 3, 3, 3, 1, 3, 3, 3, 3, 3, 3, 3};
  const int32_t expert_ids[2] = {0, 1};
  const int32_t padded = 2 * kBlock;
  const chord_indexed_routing routing = {.tokens = kTokens,
                                         .top_k = 1,
                                         .block_size = kBlock,
                                         .sorted_ids = on_gpu(sorted_ids, sizeof sorted_ids),
                                         .sorted_ids_count = padded,
                                         .expert_ids = on_gpu(expert_ids, sizeof expert_ids),
                                         .expert_ids_count = 2,
                                         .num_tokens_padded = on_gpu(&padded, sizeof padded)};
  const chord_gemm_args gemm = {.size = sizeof gemm,
                                .x = on_gpu(ones, sizeof ones),
                                .out = on_gpu(NULL, sizeof out),
                                .indexed = &routing};
  check(chord_run_gemm(&weights, &gemm, &context));

  if (cudaMemcpy(out, gemm.out, sizeof out, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  int wrong = 0;
  for (int i = 0; i < kTokens * kN; ++i) wrong += out[i] != (i / kN == 1 ? kMinus64 : kPlus32);
  printf("chord %s: %d of %d outputs are wrong\n", chord_version(), wrong, kTokens * kN);
  return wrong != 0;
}
