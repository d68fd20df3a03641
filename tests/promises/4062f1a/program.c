/* Calls every function of the release. With the argument "gpu" it also runs the kernels, and exits with 77
 * where it cannot. All the numbers are exact in BF16. */
#include <chord/chord.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kExperts = 2, kN = 64, kK = 32, kRows = 4, kBlock = 8, kCodes = kExperts * kN * kK };

#define EXPECT(condition)                                                              \
  do {                                                                                 \
    if (!(condition)) {                                                                \
      fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, chord_last_error()); \
      exit(1);                                                                         \
    }                                                                                  \
  } while (0)
#define OK(call) EXPECT((call) == CHORD_OK)
#define REFUSED(call) EXPECT((call) == CHORD_INVALID_ARGUMENT)
#define ON_GPU(type, ...) on_gpu((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

/* A copy of `values`, or zeros. */
static void* on_gpu(const void* values, size_t bytes) {
  void* memory = NULL;
  EXPECT(cudaMalloc(&memory, bytes) == cudaSuccess && cudaMemset(memory, 0, bytes) == cudaSuccess);
  EXPECT(values == NULL || cudaMemcpy(memory, values, bytes, cudaMemcpyHostToDevice) == cudaSuccess);
  return memory;
}

static uint16_t bf16(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(bits >> 16);
}

/* Then clears the rows, for the next call. */
static int rows_are(void* out, int width, const float* wanted) {
  uint16_t rows[kRows * kN];
  const size_t bytes = sizeof rows[0] * kRows * width;
  EXPECT(cudaMemcpy(rows, out, bytes, cudaMemcpyDeviceToHost) == cudaSuccess);
  EXPECT(cudaMemset(out, 0, bytes) == cudaSuccess);
  int wrong = 0;
  for (int i = 0; i < kRows * width; ++i) wrong += rows[i] != bf16(wanted[i / width]);
  return wrong == 0;
}

/* Expert 0's weights are all 1, and expert 1's all 2. */
static chord_weights pack(int32_t n, int32_t gated, int from_words, const void* ones) {
  chord_weights weights = {.experts = kExperts, .n = n, .k = kK, .gated = gated};
  OK(chord_packed_bytes(kExperts, n, kK, &weights.bytes));
  weights.data = on_gpu(NULL, weights.bytes);
  uint8_t codes[kCodes];
  const int half = from_words ? n * kK / 2 : n * kK;
  memset(codes, from_words ? 0x99 : 9, half);
  memset(codes + half, from_words ? 0xaa : 10, half);
  const void* source = on_gpu(codes, sizeof codes);
  OK(from_words ? chord_pack_words(&weights, source, ones, 32, NULL)
                : chord_pack_codes(&weights, source, ones, 32, NULL));
  return weights;
}

static void check_host(void) {
  size_t bytes = 0;
  EXPECT(strchr(chord_version(), '.') != NULL);
  OK(chord_packed_bytes(kExperts, kN, kK, &bytes));
  EXPECT(bytes >= kCodes / 2);
  REFUSED(chord_packed_bytes(kExperts, 12, kK, &bytes));
  EXPECT(strstr(chord_last_error(), "n is 12") != NULL);
  EXPECT(chord_indexed_block_size(48, 64) % 8 == 0);

  /* Each message shows that the library found the field where this program put it. */
  static _Alignas(16) char memory[16];
  const chord_gemm gemm = {.weights = {memory, bytes, kExperts, kN, kK, 0}, .options = {.sm_limit = -7}};
  REFUSED(chord_masked(&gemm, &(chord_masked_routing){.max_m = 1}));
  EXPECT(strstr(chord_last_error(), "sm_limit is -7") != NULL);
  REFUSED(chord_map_rows(&(chord_row_map){.rows = 1, .out_rows = 1, .width = 12}));
  EXPECT(strstr(chord_last_error(), "width is 12") != NULL);
  REFUSED(chord_moe(NULL));
}

static void check_gpu(void) {
  size_t gemm_bytes = 0;
  size_t layer_bytes = 0;
  if (chord_workspace_bytes(kRows, 1, &gemm_bytes) == CHORD_UNSUPPORTED_DEVICE) exit(77);
  OK(chord_moe_workspace_bytes(kRows, 1, kK, kK, &layer_bytes));
  uint16_t host_ones[kRows * kK];
  for (int i = 0; i < kRows * kK; ++i) host_ones[i] = bf16(1);
  const void* ones = on_gpu(host_ones, sizeof host_ones);
  void* out = on_gpu(NULL, sizeof(uint16_t) * kRows * kN);

  chord_gemm gemm = {.weights = pack(kN, 0, 0, ones), .x = ones, .out = out, .workspace_bytes = gemm_bytes};
  gemm.workspace = on_gpu(NULL, gemm_bytes);
  gemm.options.check_routing = 1;
  const chord_indexed_routing indexed = {
      .tokens = kRows,
      .top_k = 1,
      .block_size = kBlock,
      .sorted_ids = ON_GPU(int32_t, 0, 2, 4, 4, 4, 4, 4, 4, 1, 3, 4, 4, 4, 4, 4, 4),
      .sorted_ids_count = 2 * kBlock,
      .expert_ids = ON_GPU(int32_t, 0, 1),
      .expert_ids_count = 2,
      .num_tokens_padded = ON_GPU(int32_t, 2 * kBlock)};
  OK(chord_indexed(&gemm, &indexed));
  EXPECT(rows_are(out, kN, (float[]){32, 64, 32, 64}));

  gemm.weights = pack(kN, 0, 1, ones);
  OK(chord_contiguous(&gemm, &(chord_contiguous_routing){kRows, .offsets64 = ON_GPU(int64_t, 0, 1, 4)}));
  EXPECT(rows_are(out, kN, (float[]){32, 64, 64, 64}));

  const chord_schedule pinned = {CHORD_MATH_MMA, 32, 256, 4, 1, 1, 0, 1};
  chord_resolution resolution;
  gemm.options.schedule = &pinned;
  OK(chord_resolve(CHORD_LAYOUT_MASKED, &gemm.weights, kRows, &gemm.options, &resolution));
  EXPECT(resolution.origin == CHORD_ORIGIN_PINNED &&
         memcmp(&resolution.schedule, &pinned, sizeof pinned) == 0);
  OK(chord_masked(&gemm, &(chord_masked_routing){2, ON_GPU(int32_t, 2, 1), 0}));
  EXPECT(rows_are(out, kN, (float[]){32, 32, 64, 0}));

  /* SiLU(32) is 32 in BF16, so expert 0 gives 32 * 32 * 32, and expert 1 gives 64 * 64 * 64. */
  const chord_layer layer = {.gate_up = pack(2 * kK, 1, 1, ones),
                             .down = pack(kK, 0, 1, ones),
                             .x = ones,
                             .out = out,
                             .tokens = kRows,
                             .top_k = 1,
                             .topk_ids = ON_GPU(int32_t, 2, 0, 1, 2),
                             .topk_weights = ON_GPU(float, 1, 1, 1, 0.5F),
                             .expert_map = ON_GPU(int32_t, 1, -1, 0),
                             .global_experts = 3,
                             .workspace = on_gpu(NULL, layer_bytes),
                             .workspace_bytes = layer_bytes};
  OK(chord_moe(&layer));
  EXPECT(rows_are(out, kK, (float[]){32768, 262144, 0, 16384}));

  const chord_row_map map = {ones, out, 2, kRows, kK, .scatter = ON_GPU(int32_t, 3, 1), .copies = 1};
  OK(chord_map_rows(&map));
  EXPECT(rows_are(out, kK, (float[]){0, 1, 0, 1}));
}

int main(int argc, char** argv) {
  check_host();
  if (argc > 1 && strcmp(argv[1], "gpu") == 0) check_gpu();
  printf("chord %s keeps its promise\n", chord_version());
  return 0;
}
