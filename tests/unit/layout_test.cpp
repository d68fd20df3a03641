// The packed layout, and the arithmetic that the kernel shares with the host.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "device/pipeline/partition.hpp"
#include "launch/launch_policy.hpp"
#include "launch/workspace.hpp"
#include "resolver/schedule.hpp"
#include "support/unpack.hpp"

namespace chord {
namespace {

TEST(PackedLayout, EveryWeightAndScaleOfABrickHasOnePlace) {
  std::set<std::pair<int, int>> codes;
  for (int nibble = 0; nibble < 2 * Int4::kBrickCodeBytes; ++nibble) {
    const packed::Position p = Int4::code_position(nibble / 8, nibble % 8);
    codes.emplace(p.channel, p.k);
  }
  EXPECT_EQ(codes.size(), 128U * 128);
  EXPECT_EQ(*codes.rbegin(), std::pair(127, 127));

  std::set<std::pair<int, int>> scales;
  for (int i = 0; i < 512; ++i) scales.emplace(Int4::scale_position(i).channel, Int4::scale_position(i).k);
  EXPECT_EQ(scales.size(), 512U);
  EXPECT_EQ(*scales.rbegin(), std::pair(127, 96));
}

TEST(PackedLayout, AThreadsNibblesMeetTheirOwnScales) {
  for (int word = 0; word < Int4::kBrickCodeBytes / 4; ++word) {
    const int thread = word / 4 % 128;
    const int scale_word = word / 1024 * 128 + thread / 4 * 4 + word / 512 % 2 * 2 + word % 2;
    for (int nibble = 0; nibble < 8; ++nibble) {
      const packed::Position code = Int4::code_position(word, nibble);
      const packed::Position scale = Int4::scale_position(2 * scale_word + nibble % 2);
      ASSERT_EQ(code.channel, scale.channel);
      ASSERT_EQ(code.k / 32 * 32, scale.k);
      ASSERT_EQ(code.channel / 4, thread / 4);
    }
  }
}

TEST(PackedLayout, AnExpertIsOneSliceAndAStripOneStream) {
  const auto extent = packed::Extent::of(4096, 7168);
  EXPECT_EQ(expert_bytes(0, 4096, 7168), 4096 * 7168 * 9 / 16);
  EXPECT_EQ(extent.index(383, 0, 0), 383 * extent.expert_bricks());
  EXPECT_EQ(extent.index(0, 5, 8) - extent.index(0, 4, 7), 3);
  EXPECT_EQ(packed::Extent::of(8, 32).expert_bricks(), packed::kStripBricks);
}

TEST(PackedLayout, TheFirstWordHoldsAnAFragment) {
  std::vector<uint8_t> bytes(expert_bytes(0, 8, 32));
  std::ranges::copy(std::array<uint8_t, 4>{0x21, 0x43, 0x65, 0x87}, bytes.begin());
  const HostExpert expert = unpack(bytes, packed::Extent::of(8, 32), 0);
  EXPECT_EQ(expert.words[0], 0x51U);   // channel 0, k 0 and 1
  EXPECT_EQ(expert.words[1], 0x73U);   // k 8 and 9
  EXPECT_EQ(expert.words[16], 0x62U);  // channel 1
  EXPECT_EQ(expert.words[17], 0x84U);
}

TEST(Divisor, IsExact) {
  std::mt19937 random(1);
  for (int value = 1; value <= 4096; ++value) {
    const Divisor divisor = Divisor::of(value);
    const int top = INT32_MAX / value * value;
    for (const int dividend :
         {0, value - 1, value, top - 1, top, INT32_MAX, static_cast<int>(random() >> 1)}) {
      ASSERT_EQ(divisor.divide(dividend), dividend / value);
    }
  }
}

void expect_sound_partition(const WorkShape& shape, int tiles) {
  const Partition partition(shape, tiles);
  std::vector<int> next_step(static_cast<size_t>(tiles) * shape.panels.value);
  std::map<int, int> pieces_seen;  // by counter
  std::set<int> slots;
  for (int item = 0; item < partition.items(); ++item) {
    Cursor cursor = partition.open(shape, item);
    ASSERT_GT(cursor.steps_left, 0);
    while (cursor.steps_left > 0) {
      const Segment s = partition.take(shape, cursor);
      ASSERT_LE(s.first_panel + s.panels, shape.panels.value);
      for (int panel = s.first_panel; panel < s.first_panel + s.panels; ++panel) {
        int& next = next_step.at(s.tile * shape.panels.value + panel);
        ASSERT_EQ(next, s.first_step);
        next += s.steps;
      }
      ASSERT_EQ(s.pieces == 1, s.steps == shape.steps.value);
      if (s.pieces == 1) continue;
      ASSERT_EQ(pieces_seen[s.first_share]++, s.piece);
      ASSERT_EQ(s.piece + 1 == s.pieces, s.first_step + s.steps == shape.steps.value);
      ASSERT_TRUE(slots.insert(partial_slot(s.first_share, s.piece)).second);
    }
  }
  EXPECT_EQ(next_step, std::vector(next_step.size(), shape.steps.value));
  EXPECT_TRUE(slots.empty() || (shape.stream_k && *slots.rbegin() < 2 * shape.ctas.value));
}

TEST(Partition, CoversEveryStepOnceAndKeepsPartialSumsApart) {
  std::mt19937 random(2);
  const auto up_to = [&](int most) { return Divisor::of(1 + static_cast<int>(random() % most)); };
  for (int round = 0; round < 5000; ++round) {
    const WorkShape shape{up_to(30), up_to(120), up_to(round % 2 == 0 ? 1 : 14), up_to(264), round % 5 != 0};
    ASSERT_NO_FATAL_FAILURE(expect_sound_partition(shape, up_to(round % 3 == 0 ? 4 : 100).value - 1))
        << round;
  }
}

TEST(Partition, SpreadsAFewTilesOverTheCardButSplitsNoFullWave) {
  const WorkShape shape{Divisor::of(2), Divisor::of(56), Divisor::of(1), Divisor::of(132), true};
  EXPECT_EQ(Partition(shape, 8).items(), 128);
  EXPECT_EQ(Partition(shape, 65).items(), 130);
}

TEST(Partition, DealsTheLastWaveOfLargeItemsInQuarters) {
  const WorkShape shape{Divisor::of(28), Divisor::of(2), Divisor::of(28), Divisor::of(132), true};
  EXPECT_EQ(Partition(shape, 384).items(), 384 - 132 + 4 * 132);
}

TEST(Rings, AShortKSpendsSpareMemoryOnWeights) {
  const chord_schedule tallest{CHORD_MATH_WGMMA, 184, 256, 2, 1, 28, 1, 0};
  const int limit = shared_bytes_limit(90, 1);
  const Rings short_k = Rings::of(kVariants[1], tallest, 2, 384, Int4::kInfo, limit);
  EXPECT_EQ(std::tuple(short_k.stages, short_k.row_stages, short_k.panels_loading_rows), std::tuple(6, 2, 1));
  EXPECT_EQ(short_k.shared_bytes, short_k.experts_offset + 384 * static_cast<int>(sizeof(ExpertSpan)));
  EXPECT_LE(short_k.shared_bytes, limit);
  EXPECT_EQ(Rings::of(kVariants[1], tallest, 56, 384, Int4::kInfo, limit).stages, 2);
}

GemmParams planned(const Problem& problem, int rows, Link link = Link::kAlone) {
  GemmParams p{};
  p.link = link;
  p.output_rows = rows;
  apply_schedule(p, parse_schedule("wgmma-m32-n128-s2-c2-p1-k0-e0"), problem, rows, 90, 132);
  return p;
}

TEST(WarmStrips, LieInsideTheWeights) {
  for (int format = 0; format < kFormatCount; ++format) {
    for (const auto& [experts, n, k] :
         {std::array{1, 8, 32}, {3, 264, 160}, {12, 4096, 7168}, {1024, 7168, 256}}) {
      const GemmParams p = planned({CHORD_LAYOUT_INDEXED, experts, n, k, format}, 4096);
      const auto [strips, steps] = packed::Extent::of(n, k);
      EXPECT_GT(p.warm_strips * p.warm_bytes, 0);
      EXPECT_LE(p.warm_strips * p.warm_bytes, 8 << 20);
      EXPECT_LE(p.warm_strips, experts * strips);
      EXPECT_LE(p.warm_bytes, steps * packed::kStripBricks * kFormats.at(format).brick_bytes);
      EXPECT_EQ(p.warm_bytes % 16, 0);
    }
  }
}

TEST(WarmStrips, AreNoneWhereMostExpertsAreIdleOrMemoryIsBusy) {
  const Problem problem{CHORD_LAYOUT_INDEXED, 384, 512, 7168};
  EXPECT_EQ(planned(problem, 64).warm_strips, 0);
  EXPECT_EQ(planned(problem, 4096, Link::kAfterRows).warm_strips, 0);
}

TEST(Workspace, NeverShrinksAsRowsGrowAndIsBounded) {
  for (int rows = 1; rows < 300; ++rows)
    EXPECT_LE(WorkspaceLayout(132, rows - 1).bytes, WorkspaceLayout(132, rows).bytes);
  EXPECT_LT(WorkspaceLayout(132, CHORD_MAX_ROWS).bytes, 50'000'000U);
}

}  // namespace
}  // namespace chord
