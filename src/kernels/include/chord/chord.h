/* chord: Mixture-of-Experts GEMMs with 4-bit weights.
 *
 *   out[row, n] = sum over k of x[source(row), k] * weight[e, n, k]
 *
 * where e is the row's expert, and chord_source defines the weights. The sum is in FP32 and is rounded once.
 * x has the type that the weights' format names: BF16, FP16, or FP8 (E4M3) with a scale for each row. out is
 * FP16 for FP16 and otherwise BF16. Rows that belong to no local expert are not written. Buffers are dense,
 * row-major and on the current device. Zero-initialise every struct: zero is the default of each optional
 * field. Where a struct starts with `size`, set that to its sizeof. Such a struct may gain fields at its end,
 * and a program that was built without them keeps working. */
#ifndef CHORD_CHORD_H_
#define CHORD_CHORD_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHORD_API __attribute__((visibility("default")))

#define CHORD_MAX_EXPERTS 1024
#define CHORD_MAX_TOP_K 32
#define CHORD_MAX_DIMENSION 131072 /* of N and of K */
#define CHORD_MAX_ROWS 8388608     /* of the output, and entries of sorted_ids */
#define CHORD_MAX_ALIGNER_BLOCK 256
#define CHORD_MAX_BLOCK_TOKENS 8 /* in one launch */

typedef struct CUstream_st* chord_stream; /* a cudaStream_t */

typedef enum chord_status {
  CHORD_OK = 0,
  CHORD_INVALID_ARGUMENT = 1,
  CHORD_UNSUPPORTED_DEVICE = 2, /* no GPU, or one that the library has no code for */
  CHORD_INVALID_SETTING = 3,    /* CHORD_TABLES or a CHORD_W4A16_* variable */
  CHORD_CUDA_ERROR = 4,
  CHORD_INTERNAL_ERROR = 5,
  CHORD_DECLINED = 6 /* only from chord_run_block(), which has then done nothing */
} chord_status;

/* Why this thread's last failed call failed. Valid until its next failure. */
CHORD_API const char* chord_last_error(void);
CHORD_API const char* chord_version(void);

/* ---- Activations ---- */

/* Of a gate g and an up u. */
typedef enum chord_function {
  CHORD_FUNCTION_SILU = 0, /* g' sigmoid(alpha g') (u' + offset), with g' = min(g, limit) and u' = clamp(u) */
  CHORD_FUNCTION_SITU = 1, /* limit tanh(g / limit) sigmoid(g) * up_limit tanh(u / up_limit) */
  CHORD_FUNCTION_GELU = 2, /* GELU(g) u, in GELU's tanh form */
  CHORD_FUNCTION_RELU2 = 3 /* max(u, 0) squared, with no gate */
} chord_function;

/* All zero is SiLU(gate) * up where there is a gate, and otherwise no activation. A number that the function
 * does not use must be zero. */
typedef struct chord_activation {
  int32_t function; /* a chord_function */
  float limit;      /* for SiLU, 0: none */
  float up_limit;
  float alpha; /* 0: 1 */
  float offset;
} chord_activation;

/* ---- What chord serves ---- */

/* An MoE layer of a model. A field that is left zero is not checked. */
typedef struct chord_model {
  size_t size;
  const char* weights;     /* such as "int4", "int8" or "mxfp4" */
  const char* activations; /* "bf16", "fp16" or "fp8"; NULL: "bf16" */
  int32_t zero_points;
  int32_t group_size; /* weights that share a scale; -1: a whole channel or more */
  int32_t act_order;
  int32_t bias;
  int32_t experts; /* on this GPU. With it, the four fields below are checked */
  int32_t hidden;
  int32_t width;
  int32_t top_k;
  int64_t max_tokens;
  const chord_activation* activation; /* between the two projections */
} chord_model;

/* CHORD_OK if chord can serve the layer; otherwise chord_last_error() gives the reason. It needs no GPU.
 * `format` may be NULL, or gets the number for chord_packed.format. */
CHORD_API chord_status chord_check_model(const chord_model* model, int32_t* format);

/* The name of the format with this number, such as "int4-zeros-g128", or NULL past the last. */
CHORD_API const char* chord_format_name(int32_t format);

typedef struct chord_format {
  size_t size;
  const char* name;
  const char* weights;     /* "int4", "int4-zeros", "mxfp4" or "nvfp4" */
  const char* activations; /* the type of x: "bf16", "fp16" or "fp8" */
  const char* outputs;     /* "bf16" or "fp16" */
  const char* scales;      /* in a checkpoint: "bf16", "fp16", "e8m0" or "e4m3" */
  int32_t group_sizes[4];  /* that a checkpoint may have, then zeros */
  int32_t has_zeros;
  int32_t has_global_scale;
  int64_t reorders_rows; /* a GEMM's rows must come from chord_quantize_rows() with `reorders` */
} chord_format;

/* Fills all but `size`, whether or not this build has the format's kernels. */
CHORD_API chord_status chord_describe_format(int32_t number, chord_format* format);

typedef struct chord_device {
  size_t size;
  const char* name;
  int32_t arch;         /* 90 for SM90 */
  int32_t measured;     /* some table entry of this architecture was measured */
  size_t counter_bytes; /* the workspace of a call that has chord_context.allocate */
} chord_device;

/* Fills all but `size`, for the current device. */
CHORD_API chord_status chord_describe_device(chord_device* device);

/* ---- Weights ---- */

/* One packed layout serves every routing layout and architecture. Experts lie one after another, each in
 * bytes / experts bytes. It may change between releases: pack at load, and do not store it. */
typedef struct chord_packed {
  size_t size;
  void* data;   /* 16-byte aligned */
  size_t bytes; /* at least chord_packed_size() */
  int32_t experts;
  int32_t n; /* a multiple of 8 */
  int32_t k; /* a multiple of 32 */
  /* Set before packing: n, a multiple of 16, is the gate rows and then the up rows. A GEMM on such weights
   * writes their activation, in n / 2 columns. */
  int32_t gated;
  int64_t format; /* from chord_check_model(); 0: symmetric INT4 with BF16 activations */
  chord_activation activation;
  int32_t has_bias; /* set before packing, with chord_source.bias */
} chord_packed;

/* Reads only the shape, the format and has_bias. */
CHORD_API chord_status chord_packed_size(const chord_packed* weights, size_t* bytes);

/* Weights as a checkpoint holds them.
 *
 *   Weights            Value                                Scale       group_size
 *   int4               (code - 8) * scale                   type of x   32, 64 or 128
 *   with zero points   (code - zero) * scale                type of x   32, 64 or 128
 *   mxfp4              e2m1(code) * scale                   E8M0        32
 *   nvfp4              e2m1(code) * scale * global_scale    E4M3        16
 *
 * An INT4 weight is rounded once, to the type of x. For FP8 rows, which need symmetric weights, its scales
 * are BF16, it is rounded to E4M3's four significant bits, and k is a multiple of 128. */
typedef struct chord_source {
  size_t size;
  const void* codes;  /* uint8 [experts, n, k], from 0 to 15 */
  const void* scales; /* [experts, n, k / group_size] */
  int32_t group_size;
  int32_t in_words;          /* the codes are a checkpoint's int32 [experts, n, k / 8], low nibble first */
  const float* bias;         /* [experts, n], added to the sums before the activation; or NULL */
  const float* global_scale; /* [experts]; only for nvfp4, which needs it */
  int32_t global_scale_per_channel; /* global_scale is [experts, n] */
  int32_t interleaved;              /* of gated weights: gate and up rows alternate, gate first */
  const uint8_t* zeros; /* shaped as the scales, from 0 to 15; only for a format with zero points */
  /* For FP8 rows, a group whose scale is under 2^-11 of its channel's largest, or in INT4 2^-10, may be
   * rounded further, by at most 2^-13 of that scale. This number on the host gets the count of such groups.
   * With NULL, weights that have any are refused. */
  int64_t* rounded_groups;
} chord_source;

/* Fills weights->data. It synchronises `stream` to check the values first: a code over 15, or a number
 * that is not finite or is too large, is refused with its position, and weights->data is left as it was. Too
 * large is 2^27 or more for INT4's scales in BF16, 2^12 in FP16, 2^34 for MXFP4's, and 2^64 for a global
 * scale. */
CHORD_API chord_status chord_pack(const chord_packed* weights, const chord_source* source,
                                  chord_stream stream);

/* ---- Schedules ---- */

typedef enum chord_layout {
  CHORD_LAYOUT_INDEXED = 0,
  CHORD_LAYOUT_CONTIGUOUS = 1,
  CHORD_LAYOUT_MASKED = 2,
  CHORD_LAYOUT_LAYER = 3 /* either GEMM of a layer */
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

/* Where and how a call runs. */
typedef struct chord_context {
  size_t size;
  chord_stream stream;
  void* workspace; /* 16-byte aligned. Zero it once, and give each concurrent stream its own */
  size_t workspace_bytes;
  /* With this, the workspace needs only chord_device.counter_bytes. A call asks at most once, for memory of
   * any content, 256-byte aligned, that it may use on `stream`. A result of NULL fails the call. */
  void* (*allocate)(void* owner, size_t bytes);
  void* owner;
  const chord_schedule* schedule; /* run exactly this, in a layer for gate_up; NULL: the resolver chooses */
  const chord_schedule* down_schedule; /* likewise for a layer's down */
  int32_t sm_limit;                    /* launch CTAs for at most this many SMs; 0: all */
  int32_t batch_invariant;             /* a row's bits do not depend on the rest of the batch */
  int32_t check_routing;  /* for debugging a GEMM: synchronise, and refuse routing that is out of range */
  int32_t trust_pointers; /* skip asking the driver whether each buffer is on the current device */
} chord_context;

typedef enum chord_origin {
  CHORD_ORIGIN_EXACT = 0,    /* this card's table entry */
  CHORD_ORIGIN_BORROWED = 1, /* the entry of another card of this architecture, or of another format */
  CHORD_ORIGIN_HEURISTIC = 2,
  CHORD_ORIGIN_PINNED = 3 /* chord_context.schedule or CHORD_W4A16_* */
} chord_origin;

typedef struct chord_resolution {
  chord_schedule schedule;
  chord_origin origin;
  const char* card; /* of the entry, which covers rows_min to rows_max; "" if none was used */
  int64_t rows_min;
  int64_t rows_max;
  int32_t from_environment; /* the entry is from CHORD_TABLES */
  int32_t proven; /* the architecture has built-in measurements, or this shape was tuned on this card */
} chord_resolution;

/* The schedule that a call with `rows` local routed rows would run on the current device. Only the shape and
 * the format of `weights` are read. `context` may be NULL. */
CHORD_API chord_status chord_choose(chord_layout layout, const chord_packed* weights, int64_t rows,
                                    const chord_context* context, chord_resolution* resolution);

/* ---- GEMMs ----
 * A call is one kernel launch. It never allocates, synchronises, compiles or reads device memory from the
 * host, so it can be captured in a CUDA graph. */

/* The workspace for calls of up to max_tokens * top_k output rows on the current device. */
CHORD_API chord_status chord_workspace_bytes(int64_t max_tokens, int32_t top_k, size_t* bytes);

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

/* x is [experts * max_m, k] and out is [experts * max_m, n]. */
typedef struct chord_masked_routing {
  int64_t max_m;
  const int32_t* masked_m; /* [experts]: valid rows */
  int64_t expected_m;      /* rows per expert, for speed only; 0: max_m */
} chord_masked_routing;

typedef struct chord_gemm_args {
  size_t size;
  const void* x;                        /* 16-byte aligned */
  void* out;                            /* likewise */
  const chord_indexed_routing* indexed; /* give exactly one of these three */
  const chord_contiguous_routing* contiguous;
  const chord_masked_routing* masked;
  const float* x_scale; /* one for each row of x; only for FP8, which needs it */
  int64_t x_reordered;  /* says that x is reordered. It must agree with chord_format.reorders_rows */
} chord_gemm_args;

CHORD_API chord_status chord_run_gemm(const chord_packed* weights, const chord_gemm_args* args,
                                      const chord_context* context);

/* ---- The whole layer ---- */

typedef enum chord_scoring { CHORD_SCORING_SIGMOID = 0, CHORD_SCORING_SOFTMAX = 1 } chord_scoring;

/* Chooses each token's experts: the top_k by score + correction_bias, best first, with ties going to the
 * lower id. Their weights are their scores, over their sum + 1e-20, times `scale`. Here `experts` is the
 * layer's global_experts if it has an expert_map, and otherwise that of its weights. */
typedef struct chord_router {
  size_t size;
  const float* logits; /* [tokens, experts]; give this or the next */
  const void* logits_bf16;
  const float* correction_bias; /* [experts], or NULL */
  const uint8_t* padding;       /* [tokens]: a token that is not 0 here gets ids of -1; or NULL */
  int32_t* topk_ids;            /* [tokens, top_k]: the call writes these two, and they are needed */
  float* topk_weights;
  int32_t scoring;      /* a chord_scoring */
  int32_t unnormalized; /* the weights are the scores themselves, times `scale` */
  double scale;         /* 0: 1 */
} chord_router;

/* Lets the caller add its own products, such as LoRA's, to both projections of a layer with 16-bit rows.
 * Each array has a row for each route, t * top_k + j. Only those of local routes are read or written. All but
 * `factors` have the type of x, and are 16-byte aligned. */
typedef struct chord_adapter {
  size_t size;
  const void* gate_up_add; /* [routes, gate_up.n], gates first: added to the sums before the activation */
  int64_t interleaved;     /* in gate_up_add, gates and ups alternate instead */
  /* The layer writes these three, and then calls add_to_outputs. That may launch work on the same stream,
   * which adds factors[r] times its product with activations[r] to outputs[r]. Unless it returns 0, the layer
   * fails. */
  void* activations; /* [routes, width] */
  void* outputs;     /* [routes, hidden] */
  float* factors;    /* [routes] */
  int32_t (*add_to_outputs)(void* owner);
  void* owner;
} chord_adapter;

/*   out[t] = add[t] + sum over j of topk_weights[t, j] * down_e(activation(gate_up_e(x[t])))
 *
 * where e is the local expert of topk_ids[t, j]. The sum is in FP32, in the order of j. A route that is
 * remote, negative or out of range adds nothing, and every row of out is written. A call is three to five
 * launches, which a CUDA graph can capture. Weights for FP8 take a BF16 x too: two more launches then
 * quantize the rows of both GEMMs. */
typedef struct chord_layer_args {
  size_t size;
  const void* x; /* [tokens, hidden], 16-byte aligned */
  void* out;     /* likewise; it may be x */
  int64_t tokens;
  const int32_t* topk_ids; /* [tokens, top_k]; give this or the next */
  const int64_t* topk_ids64;
  const float* topk_weights; /* [tokens, top_k] */
  const int32_t* expert_map; /* [global_experts]: each id's local expert, or -1; NULL: ids are local */
  int32_t top_k;
  int32_t global_experts;
  int64_t expected_rows;      /* local routed rows, for speed only; 0: this GPU's even share of the routes */
  const chord_router* router; /* in place of the ids and their weights, which must then be NULL */
  const void* add;            /* like out, such as a shared expert's output; it may be out. Or NULL */
  const float* x_scale; /* with this, x is FP8 already: [tokens], or [tokens, ceil(hidden / x_scale_group)] */
  int64_t x_scale_group; /* 128; or 0 for one scale in each row */
  int64_t x_reordered;   /* as for a GEMM, if x has one scale in each row. The layer reorders any other x */
  const chord_adapter* adapter; /* or NULL. With it, the call needs chord_context.allocate */
} chord_layer_args;

/* gate_up is [experts, 2 * width, hidden] and gated, or [experts, width, hidden] with ReLU squared. down is
 * [experts, hidden, width], with no activation. */
CHORD_API chord_status chord_run_layer(const chord_packed* gate_up, const chord_packed* down,
                                       const chord_layer_args* args, const chord_context* context);

/* The workspace for layers of up to max_tokens. Zero it once; it also serves the GEMMs. Only the shape and
 * the format of `down` are read. */
CHORD_API chord_status chord_layer_workspace_bytes(const chord_packed* down, int64_t max_tokens,
                                                   int32_t top_k, size_t* bytes);

/* ---- The whole block ---- */

/* What lies around a layer: the router's GEMM before it, and a shared expert beside it. Either may be left
 * out. All these weights are dense, have the type of x, and are 16-byte aligned. */
typedef struct chord_block_args {
  size_t size;
  const void* router_weights; /* [experts, hidden], in place of chord_router's logits; or NULL */
  /* The shared expert has the activation of the others, and no bias. Its output is added unscaled. */
  const void* shared_gate_up; /* [2 * shared_width, hidden] with the gates first, or with no gates; or NULL */
  const void* shared_down;    /* [hidden, shared_width] */
  const void* shared_gate;    /* [hidden]: that output is multiplied by sigmoid(x . shared_gate); or NULL */
  void* shared_out;           /* like out: that output goes here, and is not added; or NULL */
  int64_t shared_width;       /* a multiple of 8 */
  int32_t rounds_logits;      /* to the type of x, as a 16-bit GEMM would; 0: they stay in FP32 */
  int32_t even_if_slower;     /* use one launch wherever it can run */
} chord_block_args;

/* Runs a layer that has a chord_router, with all that lies around it, in one cooperative launch, which a CUDA
 * graph can capture. It needs the workspace of a layer of as many tokens.
 *
 * Where one launch cannot run or would be slower, it returns CHORD_DECLINED, and chord_last_error() says
 * why. Then do the dense GEMMs yourself, and call chord_run_layer(). It declines more than
 * CHORD_MAX_BLOCK_TOKENS, FP8 rows, an adapter and batch_invariant. */
CHORD_API chord_status chord_run_block(const chord_packed* gate_up, const chord_packed* down,
                                       const chord_layer_args* layer, const chord_block_args* block,
                                       const chord_context* context);

/* ---- Between the GEMMs ---- */

/* Copies rows of x to out, as they are or through an activation. Other rows of out are not
 * written. Like a GEMM, it is one launch that a CUDA graph can capture. */
typedef struct chord_row_args {
  size_t size;
  const void* x; /* BF16 [rows, width], or [rows, 2 * width] with silu_mul; 16-byte aligned */
  void* out;     /* BF16 [out_rows, width]; 16-byte aligned, and apart from x */
  int64_t rows;
  int64_t out_rows;
  int32_t width;           /* a multiple of 8 */
  int32_t silu_mul;        /* a row is its gates and then its ups */
  const int32_t* scatter;  /* [rows, copies]: where each row goes, or -1; NULL: to the same row */
  const int32_t* masked_m; /* [rows / max_m]: only each expert's first rows are read; NULL: all */
  int32_t copies;
  int32_t max_m;
  const int64_t* valid_rows; /* on the device: no row of out from this one on is written; NULL: out_rows */
  chord_activation activation;
  int32_t interleaved; /* with silu_mul: gates and ups alternate, gate first */
  int64_t in_fp16;     /* x and out are FP16 */
} chord_row_args;

CHORD_API chord_status chord_run_rows(const chord_row_args* args, chord_stream stream);

/* Makes FP8 rows with one scale each, so that x[r] is close to out[r] * out_scale[r]. A row's largest size
 * becomes 448. A row that holds an infinity or a NaN gets a scale that is not finite. It is one launch. */
typedef struct chord_quantize_args {
  size_t size;
  const void* x;        /* BF16 [rows, width], 16-byte aligned */
  const float* x_scale; /* with this, x is FP8 with a scale for each 128: [rows, ceil(width / 128)] */
  void* out;            /* FP8 [rows, width]; 16-byte aligned, and apart from x */
  float* out_scale;     /* [rows] */
  int64_t rows;
  int32_t width; /* a multiple of 8 */
  int32_t max_m;
  const int32_t* masked_m; /* [rows / max_m]: only each expert's first rows are read and written; NULL: all */
  const int64_t* valid_rows; /* on the device: nor is any row from this one on; NULL: rows */
  int64_t reorders;          /* out is reordered, within each 128 values; width is then a multiple of 128 */
} chord_quantize_args;

CHORD_API chord_status chord_quantize_rows(const chord_quantize_args* args, chord_stream stream);

#ifdef __cplusplus
}
#endif

#endif /* CHORD_CHORD_H_ */
