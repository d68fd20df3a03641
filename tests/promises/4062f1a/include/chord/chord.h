/* chord: W4A16 Mixture-of-Experts GEMMs.
 *
 *   out[row, n] = bf16(sum over k of x[source(row), k] * bf16((code[e, n, k] - 8) * scale[e, n, k / 32]))
 *
 * where e is the row's expert. The sum is in FP32 and is rounded once. Rows that belong to no local expert
 * are not written. Buffers are dense, row-major and on the current device. Zero-initialise every struct:
 * zero is the default of each optional field. */
#ifndef CHORD_CHORD_H_
#define CHORD_CHORD_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHORD_API __attribute__((visibility("default")))

#define CHORD_MAX_EXPERTS 1024
#define CHORD_MAX_TOP_K 16
#define CHORD_MAX_DIMENSION 131072 /* of N and of K */
#define CHORD_MAX_ROWS 8388608     /* of the output, and entries of sorted_ids */
#define CHORD_MAX_ALIGNER_BLOCK 256

typedef struct CUstream_st* chord_stream; /* a cudaStream_t */

typedef enum chord_status {
  CHORD_OK = 0,
  CHORD_INVALID_ARGUMENT = 1,
  CHORD_UNSUPPORTED_DEVICE = 2, /* no GPU, or one that the library has no code for */
  CHORD_INVALID_SETTING = 3,    /* CHORD_TABLES or a CHORD_W4A16_* variable */
  CHORD_CUDA_ERROR = 4,
  CHORD_INTERNAL_ERROR = 5
} chord_status;

/* Why this thread's last failed call failed. Valid until its next failure. */
CHORD_API const char* chord_last_error(void);
CHORD_API const char* chord_version(void);

/* ---- Weights ---- */

/* One packed layout serves every routing layout and architecture. Experts lie one after another, each in
 * bytes / experts bytes. It may change between releases: pack at load, and do not store it. */
typedef struct chord_weights {
  void* data;   /* 16-byte aligned */
  size_t bytes; /* at least chord_packed_bytes() */
  int32_t experts;
  int32_t n; /* a multiple of 8 */
  int32_t k; /* a multiple of 32 */
  /* Set before packing: n, a multiple of 16, is the gate rows and then the up rows. A GEMM on such weights
   * writes SiLU(gate) * up, in n / 2 columns. */
  int32_t gated;
} chord_weights;

CHORD_API chord_status chord_packed_bytes(int32_t experts, int32_t n, int32_t k, size_t* bytes);

/* Both fill weights->data. `scales` is BF16 [experts, n, k / group_size], with a group_size of 32, 64 or
 * 128. They synchronise `stream` to check the values first: a code over 15, or a scale that is not finite or
 * is 2^27 or more in size, is refused with its position, and weights->data is left as it was. */
/* codes: [experts, n, k], from 0 to 15. */
CHORD_API chord_status chord_pack_codes(const chord_weights* weights, const uint8_t* codes,
                                        const void* scales, int32_t group_size, chord_stream stream);
/* words: a checkpoint's [experts, n, k / 8], low nibble first. */
CHORD_API chord_status chord_pack_words(const chord_weights* weights, const int32_t* words,
                                        const void* scales, int32_t group_size, chord_stream stream);

/* ---- Schedules ---- */

typedef enum chord_layout {
  CHORD_LAYOUT_INDEXED = 0,
  CHORD_LAYOUT_CONTIGUOUS = 1,
  CHORD_LAYOUT_MASKED = 2,
  CHORD_LAYOUT_LAYER = 3 /* either GEMM of chord_moe() */
} chord_layout;

typedef enum chord_math { CHORD_MATH_WGMMA = 0, CHORD_MATH_MMA = 1 } chord_math;

typedef struct chord_schedule {
  chord_math math;
  int32_t block_m; /* the most rows in a tile */
  int32_t block_n;
  int32_t stages;
  int32_t ctas_per_sm;
  int32_t panels_per_item; /* panels of block_n channels that a CTA claims at once */
  int32_t stream_k;        /* 0 or 1 */
  int32_t evict_first;     /* 0 or 1: weights that only one tile reads leave L2 first */
} chord_schedule;

typedef struct chord_options {
  int32_t sm_limit;               /* launch CTAs for at most this many SMs; 0: all */
  int32_t batch_invariant;        /* a row's bits do not depend on the rest of the batch */
  int32_t check_routing;          /* for debugging: synchronise, and refuse routing that is out of range */
  const chord_schedule* schedule; /* run exactly this; NULL: the resolver chooses */
  int32_t trust_pointers;         /* skip asking the driver whether each buffer is on the current device */
} chord_options;

typedef enum chord_origin {
  CHORD_ORIGIN_EXACT = 0,    /* this card's table entry */
  CHORD_ORIGIN_BORROWED = 1, /* the entry of another card of this architecture */
  CHORD_ORIGIN_HEURISTIC = 2,
  CHORD_ORIGIN_PINNED = 3 /* chord_options.schedule or CHORD_W4A16_* */
} chord_origin;

typedef struct chord_resolution {
  chord_schedule schedule;
  chord_origin origin;
  const char* card; /* of the entry, which covers rows_min to rows_max; "" if none was used */
  int64_t rows_min;
  int64_t rows_max;
  int32_t from_environment; /* the entry is from CHORD_TABLES */
} chord_resolution;

/* The schedule that a call with `rows` local routed rows would run on the current device. Only the shape of
 * `weights` is read. `options` may be NULL. */
CHORD_API chord_status chord_resolve(chord_layout layout, const chord_weights* weights, int64_t rows,
                                     const chord_options* options, chord_resolution* resolution);

/* ---- GEMMs ----
 * A call is one kernel launch. It never allocates, synchronises, compiles or reads device memory from the
 * host, so it can be captured in a CUDA graph. */

/* The workspace for calls of up to max_tokens * top_k output rows on the current device. Zero it once, and
 * give each concurrent stream its own. */
CHORD_API chord_status chord_workspace_bytes(int64_t max_tokens, int32_t top_k, size_t* bytes);

typedef struct chord_gemm {
  chord_weights weights;
  const void* x;   /* BF16, 16-byte aligned */
  void* out;       /* BF16, 16-byte aligned */
  void* workspace; /* 16-byte aligned */
  size_t workspace_bytes;
  chord_stream stream;
  chord_options options;
} chord_gemm;

/* x is [tokens, k] and out is [tokens * top_k, n]. The arrays are those of vLLM's moe_align_block_size. */
typedef struct chord_indexed_routing {
  int64_t tokens;
  int32_t top_k;
  int32_t block_size;        /* the aligner's: any multiple of 8 up to 256 */
  const int32_t* sorted_ids; /* id i reads row i / top_k and writes row i; larger ids are padding */
  int64_t sorted_ids_count;
  const int32_t* expert_ids; /* one per block; -1 skips the block */
  int64_t expert_ids_count;
  const int32_t* num_tokens_padded;
  int64_t expected_rows; /* local routed rows, for speed only; 0: tokens * top_k */
} chord_indexed_routing;

CHORD_API chord_status chord_indexed(const chord_gemm* gemm, const chord_indexed_routing* routing);

/* The aligner block size that costs least for this many local routed rows. */
CHORD_API int32_t chord_indexed_block_size(int32_t experts, int64_t rows);

/* x is [rows, k], sorted by expert, and out is [rows, n]. Give exactly one of the three arrays. */
typedef struct chord_contiguous_routing {
  int64_t rows;
  const int32_t* m_indices; /* [rows]: each row's expert, or -1 */
  const int32_t* offsets32; /* [experts + 1], with no alignment */
  const int64_t* offsets64;
  int64_t expected_rows; /* local routed rows, for speed only; 0: rows */
} chord_contiguous_routing;

CHORD_API chord_status chord_contiguous(const chord_gemm* gemm, const chord_contiguous_routing* routing);

/* x is [experts * max_m, k] and out is [experts * max_m, n]. */
typedef struct chord_masked_routing {
  int64_t max_m;
  const int32_t* masked_m; /* [experts]: valid rows */
  int64_t expected_m;      /* rows per expert, for speed only; 0: max_m */
} chord_masked_routing;

CHORD_API chord_status chord_masked(const chord_gemm* gemm, const chord_masked_routing* routing);

/* ---- The whole layer ----
 *
 *   out[t] = bf16(sum over j of topk_weights[t, j] * down_e(SiLU(gate_e(x[t])) * up_e(x[t])))
 *
 * where e is the local expert of topk_ids[t, j]. The sum is in FP32, in the order of j. A route that is
 * remote, negative or out of range adds nothing, and every row of out is written. A call is three or four
 * launches, which a CUDA graph can capture. */
typedef struct chord_layer {
  chord_weights gate_up; /* gated: [experts, 2 * width, hidden] */
  chord_weights down;    /* [experts, hidden, width] */
  const void* x;         /* BF16 [tokens, hidden], 16-byte aligned */
  void* out;             /* likewise; it may be x */
  int64_t tokens;
  int32_t top_k;
  const int32_t* topk_ids; /* [tokens, top_k]; give this or the next */
  const int64_t* topk_ids64;
  const float* topk_weights; /* [tokens, top_k] */
  const int32_t* expert_map; /* [global_experts]: each id's local expert, or -1; NULL: ids are local */
  int32_t global_experts;
  int64_t expected_rows; /* local routed rows, for speed only; 0: this GPU's even share of the routes */
  void* workspace;       /* 16-byte aligned */
  size_t workspace_bytes;
  chord_stream stream;
  chord_options options;               /* its schedule is for gate_up; check_routing has nothing to refuse */
  const chord_schedule* down_schedule; /* NULL: the resolver chooses */
} chord_layer;

/* The workspace for layers of this shape and up to max_tokens. Zero it once; it also serves the GEMMs. */
CHORD_API chord_status chord_moe_workspace_bytes(int64_t max_tokens, int32_t top_k, int32_t hidden,
                                                 int32_t width, size_t* bytes);

CHORD_API chord_status chord_moe(const chord_layer* layer);

/* ---- Between the GEMMs ---- */

/* Copies rows of x to out, as they are or as SiLU(first half) * second half. Other rows of out are not
 * written. Like a GEMM, it is one launch that a CUDA graph can capture. */
typedef struct chord_row_map {
  const void* x; /* BF16 [rows, width], or [rows, 2 * width] with silu_mul; 16-byte aligned */
  void* out;     /* BF16 [out_rows, width]; 16-byte aligned, and apart from x */
  int64_t rows;
  int64_t out_rows;
  int32_t width; /* a multiple of 8 */
  int32_t silu_mul;
  const int32_t* scatter; /* [rows, copies]: where each row goes, or -1; NULL: to the same row */
  int32_t copies;
  const int32_t* masked_m; /* [rows / max_m]: only each expert's first rows are read; NULL: all */
  int32_t max_m;
  const int64_t* valid_rows; /* on the device: no row of out from this one on is written; NULL: out_rows */
  chord_stream stream;
} chord_row_map;

CHORD_API chord_status chord_map_rows(const chord_row_map* map);

#ifdef __cplusplus
}
#endif

#endif /* CHORD_CHORD_H_ */
