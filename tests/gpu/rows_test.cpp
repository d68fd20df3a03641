// The copies between the GEMMs.
#include <cmath>

#include "harness.hpp"
#include "support/on_host.hpp"
#include "support/recipes.hpp"

namespace chord {
namespace {

using RowMaps = GpuTest;

constexpr Bits16 kUnwritten = 0x7fc1;
constexpr int kRows = 6;
constexpr int kWidth = 264;

float input_at(int row, int column) { return static_cast<float>((row * 7 + column) % 31 - 15) / 4; }

/// `sources` has the row of x that each row of out must get, or -1.
void expect_rows(chord_row_args args, const std::vector<int>& sources) {
  const RowType type = args.in_fp16 != 0 ? RowType::kFp16 : RowType::kBf16;
  const double subnormal_step = type == RowType::kFp16 ? 0x1p-24 : 0;
  const int columns = args.silu_mul != 0 ? 2 * kWidth : kWidth;
  std::vector<float> values;
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < columns; ++column) values.push_back(input_at(row, column));
  }
  const std::vector<float> results =
      activated(values, columns, {kInt4, args.silu_mul != 0, args.activation, false, args.interleaved != 0});
  std::vector<Bits16> input(values.size());
  std::ranges::transform(values, input.begin(), [&](float value) { return to_bits(value, type); });
  const DeviceBuffer x(input);
  const DeviceBuffer out(std::vector(sources.size() * kWidth, kUnwritten));
  args.size = sizeof(args);
  args.x = x.data();
  args.out = out.data();
  args.rows = kRows;
  args.out_rows = std::ssize(sources);
  args.width = kWidth;
  check(chord_run_rows(&args, nullptr));

  const std::vector<Bits16> output = out.download<Bits16>();
  for (int i = 0; i < std::ssize(output); ++i) {
    const int source = sources[i / kWidth];
    if (source < 0) {
      ASSERT_EQ(output[i], kUnwritten) << "row " << i / kWidth;
      continue;
    }
    const float wanted = results[source * kWidth + i % kWidth];
    ASSERT_NEAR(from_bits(output[i], type), wanted, std::abs(wanted) / 128 + subnormal_step)
        << "row " << i / kWidth;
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
    for (const int in_fp16 : {0, 1}) {
      args.in_fp16 = in_fp16;
      expect_rows(args, {0, 1, 2, 3, 4, 5});
    }
  }
}

TEST_F(RowMaps, AScatterSkipsPlacesOutOfRange) {
  const DeviceBuffer places(std::vector<int32_t>{3, 0, -1, -1, 5, 1, INT32_MAX, INT32_MIN, -1, -1, -1, 4});
  chord_row_args args{};
  args.scatter = places.data<int32_t>();
  args.copies = 2;
  expect_rows(args, {0, 2, -1, 0, 5});
}

/// The CPU runs the same arithmetic, which unit/fp8_test.cpp checks. Rows that are not `written` must stay
/// zero.
void expect_quantized(chord_quantize_args args, const std::vector<bool>& written,
                      const std::vector<float>& group_scales, int width = kWidth) {
  const int rows = static_cast<int>(written.size());
  std::vector<Bits16> input(written.size() * width);
  for (int i = 0; i < std::ssize(input); ++i) {
    const int row = i / width;
    const bool is_largest = i % width == row * 13 % width;
    input[i] = to_bits(std::ldexp(is_largest ? -5 : input_at(row, i), row % 9));
  }
  std::vector<uint8_t> codes(input.size());
  std::vector<float> scales(rows);
  on_host::quantize(
      {input.data(), group_scales.data(), codes.data(), scales.data(), nullptr, nullptr, rows, width, 0},
      args.reorders != 0);
  for (int row = 0; row < rows; ++row) {
    if (written[row]) continue;
    std::fill_n(codes.begin() + int64_t{row} * width, width, 0);
    scales[row] = 0;
  }
  const DeviceBuffer x(input);
  const DeviceBuffer x_scale(group_scales);
  const DeviceBuffer out(codes.size());
  const DeviceBuffer out_scale(sizeof(float) * rows);
  args = {
      sizeof(args), x.data(),      x_scale.data<float>(), out.data(),   out_scale.data<float>(), rows, width,
      args.max_m,   args.masked_m, args.valid_rows,       args.reorders};
  check(chord_quantize_rows(&args, nullptr));
  EXPECT_EQ(out.download<uint8_t>(), codes);
  EXPECT_EQ(out_scale.download<float>(), scales);
  EXPECT_TRUE(out.guards_intact() && out_scale.guards_intact());
}

TEST_F(RowMaps, OnlyValidRowsAreQuantized) {
  const DeviceBuffer counts(std::vector<int32_t>{2, 0, 1});
  const DeviceBuffer valid(std::vector<int64_t>{4});
  std::vector<float> group_scales(size_t{3} * kRows);
  for (size_t i = 0; i < group_scales.size(); ++i) group_scales[i] = 0.1F * static_cast<float>(1 + i % 5);
  for (const std::vector<float>& scales : {std::vector<float>{}, group_scales}) {
    chord_quantize_args args{};
    expect_quantized(args, std::vector(kRows, true), scales);
    args.valid_rows = valid.data<int64_t>();
    expect_quantized(args, {true, true, true, true, false, false}, scales);
    args.masked_m = counts.data<int32_t>();
    args.max_m = 2;
    expect_quantized(args, {true, true, false, false, false, false}, scales);
  }
}

TEST_F(RowMaps, MoreRowsThanBlocksAndWiderThanTheRegistersAreQuantized) {
  constexpr int kManyRows = 4000, kWide = 4096 + 9 * 128;
  std::vector<float> group_scales(size_t{kManyRows} * kWide / 128);
  for (size_t i = 0; i < group_scales.size(); ++i) group_scales[i] = static_cast<float>(1 + i % 43);
  for (const int reorders : {0, 1}) {
    chord_quantize_args args{};
    args.reorders = reorders;
    expect_quantized(args, std::vector(kManyRows, true), {}, kWide);
    expect_quantized(args, std::vector(kManyRows, true), group_scales, kWide);
  }
}

}  // namespace
}  // namespace chord
