// The copies between the GEMMs.
#include <cmath>

#include "harness.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

using RowMaps = GpuTest;

constexpr Bf16 kUnwritten = 0x7fc1;
constexpr int kRows = 6;
constexpr int kWidth = 264;

float input_at(int row, int column) { return static_cast<float>((row * 7 + column) % 31 - 15) / 4; }

/// `sources` has the row of x that each row of out must get, or -1.
void expect_rows(chord_row_args args, const std::vector<int>& sources) {
  const int columns = args.silu_mul != 0 ? 2 * kWidth : kWidth;
  std::vector<float> values;
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < columns; ++column) values.push_back(input_at(row, column));
  }
  const std::vector<float> results =
      activated(values, columns, {kInt4, args.silu_mul != 0, args.activation, false, args.interleaved != 0});
  std::vector<Bf16> input(values.size());
  std::ranges::transform(values, input.begin(), to_bf16);
  const DeviceBuffer x(input);
  const DeviceBuffer out(std::vector(sources.size() * kWidth, kUnwritten));
  args.size = sizeof(args);
  args.x = x.data();
  args.out = out.data();
  args.rows = kRows;
  args.out_rows = std::ssize(sources);
  args.width = kWidth;
  check(chord_run_rows(&args, nullptr));

  const std::vector<Bf16> output = out.download<Bf16>();
  for (int i = 0; i < std::ssize(output); ++i) {
    const int source = sources[i / kWidth];
    if (source < 0) {
      ASSERT_EQ(output[i], kUnwritten) << "row " << i / kWidth;
      continue;
    }
    const float wanted = results[source * kWidth + i % kWidth];
    ASSERT_NEAR(from_bf16(output[i]), wanted, std::abs(wanted) / 128) << "row " << i / kWidth;
  }
  EXPECT_TRUE(out.guards_intact());
}

TEST_F(RowMaps, OnlyValidRowsAreReadOrWritten) {
  const DeviceBuffer counts(std::vector<int32_t>{2, 0, 1});
  const DeviceBuffer valid(std::vector<int64_t>{4});
  for (const int silu_mul : {0, 1}) {
    chord_row_args args{};
    args.silu_mul = silu_mul;
    expect_rows(args, {0, 1, 2, 3, 4, 5, -1});
    args.valid_rows = valid.data<int64_t>();
    expect_rows(args, {0, 1, 2, 3, -1, -1});
    args.valid_rows = nullptr;
    args.masked_m = counts.data<int32_t>();
    args.max_m = 2;
    expect_rows(args, {0, 1, -1, -1, 4, -1});
  }
}

TEST_F(RowMaps, EveryActivation) {
  for (const Recipe& recipe : every_activation(kInt4, false)) {
    chord_row_args args{};
    args.silu_mul = recipe.gated ? 1 : 0;
    args.activation = recipe.activation;
    args.interleaved = recipe.interleaved ? 1 : 0;
    expect_rows(args, {0, 1, 2, 3, 4, 5});
  }
}

TEST_F(RowMaps, AScatterSkipsPlacesOutOfRange) {
  const DeviceBuffer places(std::vector<int32_t>{3, 0, -1, -1, 5, 1, INT32_MAX, INT32_MIN, -1, -1, -1, 4});
  chord_row_args args{};
  args.scatter = places.data<int32_t>();
  args.copies = 2;
  expect_rows(args, {0, 2, -1, 0, 5});
}

}  // namespace
}  // namespace chord
