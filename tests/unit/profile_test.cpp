#include "profile/profile.hpp"

#include "support/files.hpp"

namespace chord {
namespace {

using testing::ElementsAre;

constexpr const char* kClean = R"(card: h200
arch: sm90
model:
  experts: 384
  top_k: 8
  hidden_size: 7168
  expert_width: 2048
ep: 8
layouts: [masked, indexed]
tokens: [64, 1, 8]
)";

Profile read(const std::string& text) { return read_profile(Scratch().write("mine.yaml", text)); }

void expect_clean_result(const Profile& p) {
  EXPECT_EQ(p.name, "mine");
  EXPECT_EQ(p.card, "h200");
  EXPECT_EQ(p.arch, 90);
  EXPECT_THAT(p.tokens, ElementsAre(1, 8, 64));
  EXPECT_THAT(p.problems(), ElementsAre(Problem{CHORD_LAYOUT_INDEXED, 48, 4096, 7168},
                                        Problem{CHORD_LAYOUT_INDEXED, 48, 7168, 2048},
                                        Problem{CHORD_LAYOUT_MASKED, 48, 4096, 7168},
                                        Problem{CHORD_LAYOUT_MASKED, 48, 7168, 2048}));
}

TEST(Profile, ReadsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string(kClean)) utf16 += {c, '\0'};
  for (const std::string& text :
       {std::string(kClean), replaced(kClean, "\n", "\r\n"), replaced(kClean, "\n", "\r"),
        std::string("\xef\xbb\xbf") + kClean, utf16, replaced(kClean, "\n", "  # a comment\n\n"),
        replaced(replaced(kClean, "384", "\"384\""), "64,", "'64',"), replaced(kClean, "ep: 8", "ep: 08"),
        replaced(kClean, "h200", "NVIDIA H200"), std::string("---\n") + kClean + "---\n",
        replaced(kClean, "[64, 1, 8]", "\n- 64\n- 1\n- 8\n- 8")}) {
    SCOPED_TRACE(text);
    expect_clean_result(read(text));
  }
}

Profile with_model_keys(const std::string& lines) {
  return read(replaced(kClean, "ep: 8", lines + "\nep: 8"));
}

TEST(Profile, TheModelMayNameItsFormatAndActivation) {
  const Profile fp4 = with_model_keys("  weights: NVFP4\n  activations: bf16\n  activation: relu2");
  EXPECT_EQ(name_of(fp4.problem(CHORD_LAYOUT_LAYER, false)), "layer-e48-n2048-k7168-nvfp4-bf16");
  EXPECT_EQ(fp4.group_size, 16);
  EXPECT_EQ(with_model_keys("  group_size: 128").group_size, 128);
  for (const char* text :
       {"silu(limit=7, alpha=1.702, offset=-1)", "SiLU ( offset = -1.0,limit=7e0, alpha=1.702 )"}) {
    const chord_activation a = with_model_keys(fmt::format("  activation: {}", text)).activation;
    EXPECT_EQ(std::tuple(a.function, a.limit, a.alpha, a.offset),
              std::tuple(CHORD_FUNCTION_SILU, 7, 1.702F, -1));
  }
  const chord_activation situ = with_model_keys("  activation: situ(up_limit=9)").activation;
  EXPECT_EQ(std::tuple(situ.function, situ.limit, situ.up_limit), std::tuple(CHORD_FUNCTION_SITU, 4, 9));
}

TEST(Profile, ABadFormatOrActivationIsRefusedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"  weights: int8", ":8: weights: chord has no format of int8 weights"},
      {"  activations: int8", ":8: activations: chord has no format of int4 weights with int8"},
      {"  weights: mxfp4\n  group_size: 128", ":9: group_size: mxfp4 takes groups of 32"},
      {"  activation: tanh", ":8: activation: 'tanh' is not an activation"},
      {"  activation: silu(7)", "name=number"},
      {"  activation: silu(limit=7", "such as gelu"},
      {"  activation: silu(limit=7, limit=8)", "twice"},
      {"  activation: gelu(limit=7)", "gelu takes no limit"},
      {"  activation: silu(limit=7x)", "'7x' is not a number"},
      {"  activation: silu(alpha=0)", "alpha is 0"},
      {"  activation: situ(gate_limit=-4)", "must be positive"}};
  for (const auto& bad : cases) EXPECT_THAT([&] { with_model_keys(bad.first); }, fails_with(bad.second));
}

TEST(Profile, TensorParallelismSplitsTheWidth) {
  const Profile p = read(replaced(kClean, "ep: 8", "tp: 8"));
  EXPECT_EQ(p.problem(CHORD_LAYOUT_INDEXED, false), (Problem{CHORD_LAYOUT_INDEXED, 384, 512, 7168}));
  EXPECT_EQ(p.problem(CHORD_LAYOUT_INDEXED, true), (Problem{CHORD_LAYOUT_INDEXED, 384, 7168, 256}));
}

TEST(Profile, DefaultSizesRunFromOneTokenToPast16384) {
  const Profile p = read(replaced(kClean, "tokens: [64, 1, 8]\n", ""));
  EXPECT_EQ(p.tokens.front(), 1);
  EXPECT_GT(p.tokens.back(), 16384);
}

TEST(Profile, ErrorsNameTheFileTheLineAndTheKey) {
  const std::vector<std::array<std::string, 3>> cases{
      {"top_k", "topk", "mine.yaml:5: topk: unknown key"},
      {"[64,", "[-64,", "mine.yaml:10: tokens: '-64'"},
      {"7168", "7168.5", "mine.yaml:6: hidden_size: '7168.5'"},
      {"7168", "7176", "mine.yaml:6: hidden_size: must be a multiple of 32"},
      {"ep: 8", "ep: 7", "mine.yaml:8: ep: 7 GPUs"},
      {"ep: 8", "ep:", "mine.yaml:8: ep: has no value"},
      {"ep: 8", "ep: 8\nep: 16", "mine.yaml:9: ep: given twice"},
      {"2048\nep: 8", "1408\ntp: 8", "mine.yaml:7: expert_width: 1408 over tp 8 splits a scale group"},
      {"384", "16384", "mine.yaml:4: experts: 2048 on one GPU, but the limit is 1024"},
      {"masked", "dense", "mine.yaml:9: layouts: 'dense' is not a layout"},
      {"sm90", "sm80", "mine.yaml:2: arch: 'sm80'"},
      {"card: h200\n", "", "mine.yaml:1: card: missing"},
      {"[64, 1, 8]", "[]", "mine.yaml:10: tokens: the list is empty"},
      {"[64, 1, 8]", "[64, 1", "mine.yaml:"},
      {kClean, "", "is empty or all comments"},
      {kClean, "# mine\rarch: sm90\r", "card: missing"}};
  for (const auto& change : cases)
    EXPECT_THAT([&] { read(replaced(kClean, change[0], change[1])); }, fails_with(change[2]));
}

}  // namespace
}  // namespace chord
