// The C API's structs that can grow, and its answer to what it serves.
#include "api/structs.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "support/files.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

std::string reason_against(chord_model model) {
  if (model.size == 0) model.size = sizeof(model);
  return chord_check_model(&model, nullptr) == CHORD_OK ? "served" : chord_last_error();
}

TEST(Structs, FieldsThatAnOlderHeaderLackedAreZero) {
  chord_model model{};
  model.act_order = 1;
  EXPECT_THAT(reason_against(model), HasSubstr("act-order"));
  model.size = offsetof(chord_model, act_order);
  EXPECT_EQ(reason_against(model), "served");
}

TEST(Structs, AFieldOfANewerHeaderIsRefusedOnlyIfItIsSet) {
  struct {
    chord_model model;
    int64_t later;
  } newer{};
  newer.model.size = sizeof(newer);
  EXPECT_EQ(chord_check_model(&newer.model, nullptr), CHORD_OK);
  newer.later = 1;
  EXPECT_EQ(chord_check_model(&newer.model, nullptr), CHORD_INVALID_ARGUMENT);
  EXPECT_THAT(chord_last_error(), HasSubstr("upgrade chord"));
}

TEST(Structs, AForgottenSizeIsNamed) {
  const chord_packed weights{};
  size_t bytes = 0;
  EXPECT_EQ(chord_packed_size(&weights, &bytes), CHORD_INVALID_ARGUMENT);
  EXPECT_THAT(chord_last_error(), HasSubstr("weights.size is 0"));
}

TEST(Structs, AFormatIsDescribedWhetherOrNotItIsBuilt) {
  chord_format format{};
  format.size = sizeof(format);
  const auto facts = [&](const char* name) {
    check(chord_describe_format(format_named(name), &format));
    return fmt::format("{} {} {} {} {} {} {}", format.weights, format.activations, format.outputs,
                       format.scales, fmt::join(format.group_sizes, ","), format.has_zeros,
                       format.has_global_scale);
  };
  EXPECT_EQ(facts("int4"), "int4 bf16 bf16 bf16 32,64,128,0 0 0");
  EXPECT_EQ(facts("int4-zeros-g128-fp16"), "int4-zeros fp16 fp16 fp16 128,0,0,0 1 0");
  EXPECT_EQ(facts("mxfp4-fp8"), "mxfp4 fp8 bf16 e8m0 32,0,0,0 0 0");
  EXPECT_EQ(format.reorders_rows, 0);
  EXPECT_EQ(facts("int4-fp8"), "int4 fp8 bf16 bf16 32,64,128,0 0 0");
  EXPECT_EQ(format.reorders_rows, 1);
  EXPECT_EQ(facts("nvfp4"), "nvfp4 bf16 bf16 e4m3 16,0,0,0 0 1");
  EXPECT_EQ(chord_describe_format(kFormatCount, &format), CHORD_INVALID_ARGUMENT);
}

TEST(Structs, AResultStopsAtTheCallersSize) {
  chord_device older{offsetof(chord_device, counter_bytes), nullptr, 0, 0, 77};
  hand_back(chord_device{0, "card", 90, 1, 1024}, &older, "device");
  EXPECT_EQ(older.arch, 90);
  EXPECT_EQ(older.counter_bytes, 77U);
}

TEST(Support, EachRefusalGivesItsReason) {
  const auto with = [](auto field, auto value) {
    chord_model model{0, "INT4", "bf16", 0, 32, 0, 0, 384, 7168, 256, 8, 8192, nullptr};
    model.*field = value;
    return reason_against(model);
  };
  EXPECT_EQ(with(&chord_model::group_size, 128), "served");
  EXPECT_EQ(with(&chord_model::top_k, 32), "served");
  EXPECT_EQ(with(&chord_model::weights, "MXFP4"), "served");
  EXPECT_THAT(with(&chord_model::weights, "nvfp4"), HasSubstr("its group_size is 32, but chord serves 16"));
  EXPECT_THAT(with(&chord_model::weights, "int8"), HasSubstr("its experts are INT8"));
  EXPECT_EQ(with(&chord_model::activations, "fp8"), "served");
  EXPECT_THAT(reason_against({0, "int4", "fp8", 0, 32, 0, 0, 384, 7168, 192, 8, 8192, nullptr}),
              HasSubstr("k is 192, but INT4 with FP8 rows needs a multiple of 128"));
  EXPECT_THAT(reason_against({0, "int4", "fp8", 1, 32, 0, 0, 384, 7168, 256, 8, 8192, nullptr}),
              HasSubstr("its activations are FP8"));
  EXPECT_THAT(reason_against({0, "mxfp4", "bf16", 1, 32, 0, 0, 384, 7168, 256, 8, 8192, nullptr}),
              HasSubstr("with zero points"));
  EXPECT_THAT(with(&chord_model::group_size, -1), HasSubstr("a whole channel"));
  EXPECT_THAT(with(&chord_model::act_order, 1), HasSubstr("act-order"));
  EXPECT_THAT(with(&chord_model::top_k, 33), HasSubstr("top_k is 33"));
  EXPECT_THAT(with(&chord_model::experts, 1025), HasSubstr("1025"));
}

TEST(Support, AnActivationsNumbersAreChecked) {
  const auto with = [](const chord_activation& activation) {
    chord_model model{};
    model.activation = &activation;
    return reason_against(model);
  };
  EXPECT_EQ(with({CHORD_FUNCTION_SILU, 7, 0, 1.702F, -1}), "served");
  EXPECT_EQ(with({CHORD_FUNCTION_RELU2, 0, 0, 0, 0}), "served");
  EXPECT_THAT(with({4, 0, 0, 0, 0}), HasSubstr("activation.function is 4"));
  EXPECT_THAT(with({CHORD_FUNCTION_SILU, NAN, 0, 0, 0}), HasSubstr("limit is nan"));
  EXPECT_THAT(with({CHORD_FUNCTION_SILU, 0, 0, -1, 0}), HasSubstr("alpha is -1"));
  EXPECT_THAT(with({CHORD_FUNCTION_SILU, 0, 0, 0, INFINITY}), HasSubstr("offset is inf"));
  EXPECT_THAT(with({CHORD_FUNCTION_SILU, 0, 5, 0, 0}), HasSubstr("does not use it"));
  EXPECT_THAT(with({CHORD_FUNCTION_SITU, 4, 0, 0, 0}), HasSubstr("up_limit is 0"));
  EXPECT_THAT(with({CHORD_FUNCTION_SITU, 1e-42F, 25, 0, 0}), HasSubstr("must be positive"));
  EXPECT_THAT(with({CHORD_FUNCTION_GELU, 7, 0, 0, 0}), HasSubstr("does not use it"));
}

TEST(Structs, TheSourceMustHaveWhatTheWeightsNeedAndNoMore) {
  const float value = 0;
  const auto reason = [&](const Recipe& recipe, const float* bias, const float* global_scale) -> std::string {
    chord_packed weights = recipe.packed(1, 16, 32);
    weights.bytes = SIZE_MAX;
    const chord_source source{sizeof(source), nullptr,      nullptr, recipe.group_size(),        1,
                              bias,           global_scale, 0,       recipe.interleaved ? 1 : 0, nullptr,
                              nullptr};
    return chord_pack(&weights, &source, nullptr) == CHORD_OK ? "" : chord_last_error();
  };
  EXPECT_EQ(reason({.format = kNvfp4, .has_bias = true}, &value, &value), "weights.data is null");
  EXPECT_THAT(reason({}, &value, nullptr), HasSubstr("has_bias"));
  EXPECT_THAT(reason({.has_bias = true}, nullptr, nullptr), HasSubstr("has_bias"));
  EXPECT_EQ(reason({kNvfp4}, nullptr, nullptr), "NVFP4 needs a global_scale");
  EXPECT_EQ(reason({kMxfp4}, nullptr, &value), "MXFP4 has no global_scale");
  EXPECT_THAT(reason({.interleaved = true}, nullptr, nullptr), HasSubstr("only gated"));
  EXPECT_THAT(reason({kInt4, false, kGelu}, nullptr, nullptr), HasSubstr("needs a gate"));
  EXPECT_THAT(reason({kInt4, true, kRelu2}, nullptr, nullptr), HasSubstr("has no gate"));
}

}  // namespace
}  // namespace chord
