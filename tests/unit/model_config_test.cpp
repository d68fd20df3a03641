#include "model/config.hpp"

#include "support/files.hpp"

namespace chord {
namespace {

constexpr const char* kKimi =
    R"({"model_type": "kimi_k25", "vision_config": {"hidden_size": 1152}, "text_config": {
  "n_routed_experts": 384, "num_experts_per_tok": 8, "hidden_size": 7168,
  "intermediate_size": 18432, "moe_intermediate_size": 2048,
  "quantization_config": {"quant_method": "compressed-tensors", "config_groups": {"group_0": {
    "input_activations": null,
    "weights": {"num_bits": 4, "type": "int", "group_size": 32, "symmetric": true, "actorder": null}}}}}})";

constexpr const char* kQwen = R"({"num_experts": 128, "num_experts_per_tok": 8, "hidden_size": 4096,
  "moe_intermediate_size": 1536,
  "quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": true, "desc_act": false}})";

constexpr const char* kSmall = R"("hidden_size": 1024, "moe_intermediate_size": 512, "num_experts": 64)";

/// A small model with these keys too.
std::string small(const std::string& keys) {
  return fmt::format(R"({{{}, "num_experts_per_tok": 4, {}}})", kSmall, keys);
}

std::string quantised(const std::string& settings) {
  return small(R"("quantization_config": {)" + settings + "}");
}

std::string group(const char* target, const char* type, int bits, bool symmetric = true, int size = 32) {
  return fmt::format(
      R"("{0}": {{"targets": ["{0}"], "weights": {{"type": "{1}", "num_bits": {2}, "symmetric": {3}, "group_size": {4}}}}})",
      target, type, bits, symmetric, size);
}

std::string in_groups(const std::string& groups, const char* ignored = "lm_head") {
  return quantised(fmt::format(
      R"("quant_method": "compressed-tensors", "ignore": ["{}"], "config_groups": {{{}}})", ignored, groups));
}

std::string shape_of(const std::string& config, const Sharding& sharding, bool down,
                     const char* side_file = nullptr) {
  const Scratch scratch;
  if (side_file != nullptr) scratch.write("hf_quant_config.json", side_file);
  scratch.write("config.json", config);
  Profile profile;
  read_model_config(scratch.path(), sharding, profile);
  return fmt::format("top {} {}", profile.top_k, name_of(profile.problem(CHORD_LAYOUT_INDEXED, down)));
}

std::string down_of(const std::string& config, const Sharding& sharding) {
  return shape_of(config, sharding, true);
}

std::string up_of(const std::string& config) { return shape_of(config, {}, false); }

TEST(ModelConfig, ALatentSizeReplacesTheHiddenOne) {
  EXPECT_EQ(up_of(small(R"("routed_expert_hidden_size": 256)")), "top 4 indexed-e64-n1024-k256");
  EXPECT_EQ(up_of(small(R"("moe_latent_size": 256, "mlp_hidden_act": "relu2")")),
            "top 4 indexed-e64-n512-k256");
  EXPECT_EQ(down_of(small(R"("routed_expert_hidden_size": 256, "model_type": "kimi_linear")"), {.tp = 8}),
            "top 4 indexed-e64-n256-k256");  // vLLM pads the shard
}

TEST(ModelConfig, AModelWithNoGateHasHalfTheN) {
  EXPECT_EQ(up_of(small(R"("mlp_hidden_act": "relu2")")), "top 4 indexed-e64-n512-k1024");
}

TEST(ModelConfig, ASideFileNamesTheFormat) {
  EXPECT_EQ(shape_of(small(R"("a": 0)"), {}, true, R"({"quantization": {"quant_algo": "NVFP4"}})"),
            "top 4 indexed-e64-n1024-k512-nvfp4-bf16");
}

TEST(ModelConfig, TheGroupThatTargetsTheExpertsCounts) {
  const char* attention = "re:.*self_attn.*";
  for (const char* experts : {"re:.*mlp.experts.*", "Linear", "model.layers.3.mlp.experts.0.up_proj"}) {
    EXPECT_THAT([&] { up_of(in_groups(group(attention, "int", 4) + "," + group(experts, "int", 8))); },
                fails_with("its experts are INT8"));
    EXPECT_EQ(up_of(in_groups(group(attention, "int", 4, false) + "," + group(experts, "int", 4))),
              "top 4 indexed-e64-n1024-k1024");
  }
  EXPECT_THAT([] { up_of(in_groups(group("Linear", "int", 4) + "," + group("re:.*experts.*", "float", 8))); },
              fails_with("its experts are FP8"));
  EXPECT_THAT([&] { up_of(in_groups(group(attention, "int", 4))); }, fails_with("none of its config_groups"));
  EXPECT_THAT([] { up_of(in_groups(group("Linear", "int", 4), "re:.*[.]experts.*")); },
              fails_with("unquantised"));
  EXPECT_NO_THROW(up_of(in_groups(group("Linear", "int", 4), "re:.*shared_experts.*")));
}

TEST(ModelConfig, OtherNamesOfTheSizesAreRead) {
  for (const char* key : {"num_experts_per_token", "top_k_experts", "moe_topk", "moe_top_k", "moe_k"})
    EXPECT_EQ(up_of(fmt::format(R"({{{}, "{}": 6}})", kSmall, key)), "top 6 indexed-e64-n1024-k1024");
  EXPECT_EQ(up_of(R"({"moe_num_experts": 16, "moe_topk": [2, 2], "hidden_size": 64, "intermediate_size": 4096,
                      "expert_intermediate_size": 96})"),
            "top 2 indexed-e16-n192-k64");
}

TEST(ModelConfig, PythonsFloatsAreRead) {
  EXPECT_EQ(up_of(small(R"("a": [-Infinity, Infinity, NaN], "b": "\\\"NaN\\")")),
            "top 4 indexed-e64-n1024-k1024");
}

TEST(ModelConfig, WhatVllmGivesToChordIsAccepted) {
  EXPECT_EQ(down_of(kQwen, {.tp = 8}), "top 8 indexed-e128-n4096-k192");  // in groups of 64
  EXPECT_EQ(
      up_of(quantised(R"("quant_method": "auto-round", "packing_format": "auto_round:auto_gptq", "bits": 4,
                               "group_size": 128, "sym": true)")),
      "top 4 indexed-e64-n1024-k1024-int4-g128-bf16");
}

TEST(ModelConfig, ZeroPointsAndFp16ChooseTheFormat) {
  const std::string half =
      replaced(kQwen, R"("num_experts": 128)", R"("num_experts": 128, "dtype": "float16")");
  EXPECT_EQ(down_of(half, {.tp = 4}), "top 8 indexed-e128-n4096-k384-int4-g128-fp16");
  EXPECT_EQ(down_of(replaced(half, "gptq", "awq"), {.tp = 4}),
            "top 8 indexed-e128-n4096-k384-int4-zeros-g128-fp16");
  EXPECT_EQ(down_of(replaced(kKimi, "\"symmetric\": true", "\"symmetric\": false"), {.ep = 8}),
            "top 8 indexed-e48-n7168-k2048-int4-zeros-bf16");
}

TEST(ModelConfig, EachWayToSayFp4IsRead) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {small(R"("expert_dtype": "fp4", "quantization_config": {"quant_method": "fp8"})"), "mxfp4-fp8"},
      {quantised(R"("quant_method": "fp8", "expert_dtype": "fp4")"), "mxfp4-fp8"},
      {small(R"("model_type": "deepseek_v4", "quantization_config": {"quant_method": "fp8"})"), "mxfp4-fp8"},
      {quantised(R"("quant_method": "mxfp4")"), "mxfp4-bf16"},
      {quantised(R"("quant_method": "modelopt", "quant_algo": "NVFP4")"), "nvfp4-bf16"},
      {quantised(R"("quant_method": "modelopt", "quant_algo": "W4A16_NVFP4")"), "nvfp4-bf16"},
      {in_groups(group("Linear", "float", 4, true, 16)), "nvfp4-bf16"},
      {in_groups(group("Linear", "float", 4, true, 32)), "mxfp4-bf16"}};
  for (const auto& [config, format] : cases)
    EXPECT_EQ(up_of(config), "top 4 indexed-e64-n1024-k1024-" + format);
}

TEST(ModelConfig, EachFamilyGivesItsActivation) {
  const auto read = [](const char* keys) {
    const Scratch scratch;
    Profile profile;
    read_model_config(scratch.write("config.json", small(keys)), {}, profile);
    const auto [function, limit, up_limit, alpha, offset] = profile.activation;
    return profile.why_no_layer.empty()
               ? fmt::format("{} {} {} {} {}", function, limit, up_limit, alpha, offset)
               : profile.why_no_layer;
  };
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"("hidden_act": "silu", "swiglu_limit": null)", "0 0 0 0 0"},
      {R"("model_type": "deepseek_v4", "swiglu_limit": 10.0)", "0 10 0 0 0"},
      {R"("model_type": "gpt_oss", "hidden_act": "silu")", "0 7 0 1.702 1"},
      {R"("model_type": "minimax_m3_text", "swiglu_limit": 7, "swiglu_alpha": 1.5)", "0 7 0 1.5 1"},
      {R"("hidden_act": "situ", "activation_situ_beta": 3, "activation_situ_linear_beta": 20)", "1 3 20 0 0"},
      {R"("hidden_activation": "gelu_pytorch_tanh")", "2 0 0 0 0"},
      {R"("mlp_hidden_act": "relu2")", "3 0 0 0 0"},
      {R"("hidden_act": "gelu")", "its activation is gelu, which chord does not have"},
      {R"("mlp_hidden_act": "silu")", "its activation is silu with no gate, which chord does not have"},
      {R"("swiglu_limit": [0, 7])", "its \"swiglu_limit\" is not one number"},
      {R"("swiglu_limit": -1)", "activation.limit is -1, but must be positive"}};
  for (const auto& [keys, wanted] : cases) EXPECT_EQ(read(keys), wanted) << keys;
}

TEST(ModelConfig, AKeyThatMayChangeAShapeIsNotGuessedAt) {
  for (const std::string size : {"256", "256.0", "[256, 256]"}) {
    EXPECT_THAT([&] { up_of(small(R"("moe_latent_dim": )" + size)); },
                fails_with("does not know whether \"moe_latent_dim\""))
        << size;
  }
  for (const std::string no_size : {"null", "true", "0", "[]", "\"none\""})
    EXPECT_EQ(up_of(small(R"("moe_latent_dim": )" + no_size)), "top 4 indexed-e64-n1024-k1024") << no_size;
  EXPECT_THAT(
      [] { up_of(replaced(small(R"("intermediate_size": 4096)"), "moe_intermediate_size", "moe_ffn_size")); },
      fails_with("does not know whether \"moe_ffn_size\""));
}

TEST(ModelConfig, EachFamilyGivesItsShapes) {
  EXPECT_EQ(down_of(kKimi, {.ep = 8}), "top 8 indexed-e48-n7168-k2048");
  EXPECT_EQ(down_of(kKimi, {.tp = 8}), "top 8 indexed-e384-n7168-k256");
  EXPECT_EQ(down_of(kKimi, {.ep = 32, .redundant_experts = 128}), "top 8 indexed-e16-n7168-k2048");
  EXPECT_EQ(down_of(kQwen, {.tp = 4}), "top 8 indexed-e128-n4096-k384-int4-g128-bf16");
  EXPECT_EQ(down_of(R"({"num_local_experts": 8, "num_experts_per_tok": 2, "hidden_size": 4096,
                        "intermediate_size": 14336, "n_routed_experts": null})",
                    {.tp = 8}),
            "top 2 indexed-e8-n4096-k1792");
  EXPECT_EQ(down_of("\xef\xbb\xbf" + replaced(kKimi, "\n", "\r\n"), {}), down_of(kKimi, {}));
}

TEST(ModelConfig, WholeNumbersMayBeSavedWithAPoint) {
  EXPECT_EQ(up_of(replaced(replaced(kQwen, "bits\": 4", "bits\": 4.0"), "size\": 128", "size\": 128.0")),
            up_of(kQwen));
  EXPECT_EQ(up_of(replaced(replaced(kKimi, "bits\": 4", "bits\": 4.0"), "size\": 32", "size\": 32.0")),
            up_of(kKimi));
  const auto with_inputs = [](const char* bits) {
    return replaced(kKimi, R"(activations": null)",
                    fmt::format(R"(activations": {{"type": "float", "num_bits": {}}})", bits));
  };
  EXPECT_THAT(up_of(with_inputs("8.0")), testing::EndsWith("-int4-fp8"));
  EXPECT_THAT([&] { up_of(with_inputs("4.0")); }, fails_with("activations are FP4,"));
}

TEST(ModelConfig, W4afp8IsInt4InGroupsOf128WithFp8Rows) {
  EXPECT_THAT(up_of(quantised(R"("quant_method": "w4afp8")")), testing::EndsWith("-int4-g128-fp8"));
}

TEST(ModelConfig, WhatChordCannotServeIsRefusedWithTheRule) {
  const std::vector<std::tuple<std::string, Sharding, std::string>> cases{
      {kKimi, {.tp = 128}, "2048 over tp 128 splits a scale group of 32"},
      {kKimi, {.ep = 5}, "5 GPUs cannot share 384 experts"},
      {in_groups(group("Linear", "float", 4, true, 64)), {}, "its group_size is 64"},
      {in_groups(group("Linear", "float", 4, true, 16)),
       {.tp = 32},
       "512 over tp 32 is not a multiple of 32"},
      {small(R"("torch_dtype": "float16", "quantization_config": {"quant_method": "mxfp4"})"),
       {},
       "its activations are FP16"},
      {replaced(kKimi, "\"actorder\": null", R"("actorder": "group")"), {}, "act-order"},
      {replaced(kKimi, "\"num_bits\": 4", "\"num_bits\": 8"), {}, "INT8"},
      {replaced(kQwen, "\"desc_act\": false", "\"desc_act\": true"), {}, "act-order"},
      {replaced(kQwen, "bits\": 4", "bits\": 4.5"), {}, "\"bits\" is 4.5, but must be a whole number"},
      {replaced(kQwen, "size\": 128", R"(size": "128")"), {}, R"("group_size" is "128", but must be)"},
      {replaced(kQwen, "size\": 128", "size\": -1"), {}, "its group_size is a whole channel"},
      {replaced(kQwen, "\"gptq\"", "null"), {}, "its quant_method is null"},
      {small(R"("model_type": 3)"), {}, "\"model_type\" is 3, but must be text"},
      {small(R"("model_type": "kimi_k3", "routed_expert_hidden_size": 256,
                "min_moe_intermediate_per_partition": "256")"),
       {.tp = 2},
       R"("min_moe_intermediate_per_partition" is "256", but must be)"},
      {replaced(kQwen, "gptq", "fp8"), {}, "its experts are FP8"},
      {replaced(kQwen, "gptq", "hqq"), {}, "quant_method is \"hqq\""},
      {replaced(kKimi, "per_tok\": 8", "per_tok\": 33"), {}, "its top_k is 33"},
      {replaced(kQwen, "\"num_experts\"", "\"layers\""), {}, "config.json: it has no n_routed_experts or"},
      {"[1]", {}, "Mixture-of-Experts"}};
  for (const auto& bad : cases)
    EXPECT_THAT([&] { down_of(std::get<0>(bad), std::get<1>(bad)); }, fails_with(std::get<2>(bad)));
}

}  // namespace
}  // namespace chord
