#include "workload/model_config.hpp"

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

std::string down_of(const std::string& config, const Sharding& sharding) {
  const Scratch scratch;
  scratch.write("config.json", config);
  Profile profile;
  read_model_config(scratch.path(), sharding, profile);
  return fmt::format("top {} {}", profile.top_k, name_of(profile.problem(CHORD_LAYOUT_INDEXED, true)));
}

TEST(ModelConfig, EachFamilyGivesItsShapes) {
  EXPECT_EQ(down_of(kKimi, {.ep = 8}), "top 8 indexed-e48-n7168-k2048");
  EXPECT_EQ(down_of(kKimi, {.tp = 8}), "top 8 indexed-e384-n7168-k256");
  EXPECT_EQ(down_of(kKimi, {.ep = 32, .redundant_experts = 128}), "top 8 indexed-e16-n7168-k2048");
  EXPECT_EQ(down_of(kQwen, {.tp = 4}), "top 8 indexed-e128-n4096-k384");
  EXPECT_EQ(down_of(R"({"num_local_experts": 8, "num_experts_per_tok": 2, "hidden_size": 4096,
                        "intermediate_size": 14336, "n_routed_experts": null})",
                    {.tp = 8}),
            "top 2 indexed-e8-n4096-k1792");
  EXPECT_EQ(down_of("\xef\xbb\xbf" + replaced(kKimi, "\n", "\r\n"), {}), down_of(kKimi, {}));
}

TEST(ModelConfig, WhatChordCannotServeIsRefusedWithTheRule) {
  const std::vector<std::tuple<std::string, Sharding, std::string>> cases{
      {kQwen, {.tp = 8}, "1536 over tp 8 splits a scale group of 128"},
      {kKimi, {.ep = 5}, "5 GPUs cannot share 384 experts"},
      {replaced(kKimi, "\"int\"", "\"float\""), {}, "of type \"float\""},
      {replaced(kKimi, "\"symmetric\": true", "\"symmetric\": false"), {}, "zero points"},
      {replaced(kKimi, "\"actorder\": null", R"("actorder": "group")"), {}, "act-order"},
      {replaced(kKimi, "\"num_bits\": 4", "\"num_bits\": 8"), {}, "have 8 bits"},
      {replaced(kQwen, "\"desc_act\": false", "\"desc_act\": true"), {}, "act-order"},
      {replaced(kQwen, "gptq", "awq"), {}, "zero points"},
      {replaced(kQwen, "gptq", "fp8"), {}, "quant_method is fp8"},
      {replaced(kQwen, "\"num_experts\"", "\"layers\""), {}, "config.json: it has no n_routed_experts or"},
      {"[1]", {}, "Mixture-of-Experts"}};
  for (const auto& bad : cases)
    EXPECT_THAT([&] { down_of(std::get<0>(bad), std::get<1>(bad)); }, fails_with(std::get<2>(bad)));
}

}  // namespace
}  // namespace chord
