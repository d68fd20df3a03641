// The C API's structs that can grow, and its answer to what it serves.
#include "api/structs.hpp"

#include "support/files.hpp"

namespace chord {
namespace {

using testing::HasSubstr;

std::string reason_against(chord_model model) {
  if (model.size == 0) model.size = sizeof(model);
  return chord_check_model(&model, nullptr) == CHORD_OK ? "served" : chord_last_error();
}

TEST(Structs, FieldsThatAnOlderHeaderLackedAreZero) {
  chord_model model{};
  model.bias = 1;
  EXPECT_EQ(reason_against(model), "it has a bias");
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

TEST(Structs, AResultStopsAtTheCallersSize) {
  chord_device older{offsetof(chord_device, counter_bytes), nullptr, 0, 0, 77};
  hand_back(chord_device{0, "card", 90, 1, 1024}, &older, "device");
  EXPECT_EQ(older.arch, 90);
  EXPECT_EQ(older.counter_bytes, 77U);
}

TEST(Support, EachRefusalGivesItsReason) {
  const auto with = [](auto field, auto value) {
    chord_model model{0, "INT4", "bf16", 0, 32, 0, 0, 384, 7168, 256, 8, 8192};
    model.*field = value;
    return reason_against(model);
  };
  EXPECT_EQ(with(&chord_model::group_size, 128), "served");
  EXPECT_THAT(with(&chord_model::weights, "int8"), HasSubstr("its experts are INT8"));
  EXPECT_THAT(with(&chord_model::activations, "fp16"), HasSubstr("its activations are FP16"));
  EXPECT_THAT(with(&chord_model::zero_points, 1), HasSubstr("with zero points"));
  EXPECT_THAT(with(&chord_model::group_size, -1), HasSubstr("a whole channel"));
  EXPECT_THAT(with(&chord_model::act_order, 1), HasSubstr("act-order"));
  EXPECT_THAT(with(&chord_model::top_k, 33), HasSubstr("top_k is 33"));
  EXPECT_THAT(with(&chord_model::experts, 1025), HasSubstr("1025"));
}

}  // namespace
}  // namespace chord
