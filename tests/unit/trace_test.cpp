// Reading recorded traffic, and drawing from it.
#include "trace/trace.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <numeric>
#include <random>
#include <set>

#include "model/config.hpp"
#include "resolver/json_fields.hpp"
#include "search/tasks.hpp"
#include "support/fake_backend.hpp"
#include "support/files.hpp"

namespace chord {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const Profile& model() {
  static const Profile profile{"test", "h200", 90, 6, 2, 64, 32, 2, 1, {CHORD_LAYOUT_INDEXED}, {1, 100}, {}};
  return profile;
}

std::string bytes_of(uint64_t bits, size_t count, bool big_endian) {
  std::string bytes;
  for (size_t i = 0; i < count; ++i) bytes += static_cast<char>(bits >> 8 * (big_endian ? count - 1 - i : i));
  return bytes;
}

std::string npy(const std::string& type, bool fortran, const std::vector<size_t>& shape,
                const std::string& data, int version = 1) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}{}), }}   \n", type,
                  fortran ? "True" : "False", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  return "\x93NUMPY" + bytes_of(version, 2, false) + bytes_of(header.size(), version == 1 ? 2 : 4, false) +
         header + data;
}

std::string encoded(int value, const std::string& type) {
  auto bits = static_cast<uint64_t>(int64_t{value});
  if (type.ends_with("f4")) bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type.ends_with("f8")) bits = std::bit_cast<uint64_t>(static_cast<double>(value));
  return bytes_of(bits, type[2] - '0', type[0] == '>');
}

TEST(Npy, RandomArraysReadBackAndTheirDamagedFilesAreRefused) {
  const std::array<std::string, 11> types{"|u1", "|i1", "<u2", ">i2", "<i4", ">u4",
                                          "<i8", ">i8", "<u8", "<f4", ">f8"};
  std::mt19937 random(3);
  for (int round = 0; round < 60; ++round) {
    const std::string& type = types.at(round % types.size());
    const bool fortran = random() % 2 == 0;
    const int version = 1 + round % 3;
    std::array<size_t, 3> sizes{1, 1, 1};
    std::vector<size_t> shape(1 + random() % 3);
    for (size_t i = 0; i < shape.size(); ++i) sizes.at(i) = shape[i] = 1 + random() % 4;
    std::vector<int32_t> values(sizes[0] * sizes[1] * sizes[2]);
    for (int32_t& value : values) value = static_cast<int>(random() % 256) - (type[1] == 'u' ? 0 : 128);
    std::string data;
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t row_major =
          (i % sizes[0] * sizes[1] + i / sizes[0] % sizes[1]) * sizes[2] + i / sizes[0] / sizes[1];
      data += encoded(values[fortran ? row_major : i], type);
    }
    const std::string file = npy(type, fortran, shape, data, version);
    const IntegerArray array = parse_npy(file);
    EXPECT_EQ(array.shape, shape);
    EXPECT_EQ(array.values, values) << type;

    for (int cut = 0; cut < 10; ++cut) EXPECT_THROW(parse_npy(file.substr(0, random() % file.size())), Error);
    EXPECT_THAT([&] { parse_npy(file + '\0'); }, fails_with("its header promises"));
    for (const size_t lie : {size_t{0}, shape[0] + 1, size_t{1} << 39, SIZE_MAX}) {
      std::vector<size_t> lying = shape;
      lying[0] = lie;
      EXPECT_THROW(parse_npy(npy(type, fortran, lying, data, version)), Error);
    }
    for (int flip = 0; flip < 10; ++flip) {
      std::string damaged = file;
      damaged[random() % (file.size() - data.size())] = static_cast<char>(random());
      const chord_status status =
          guarded([&] { EXPECT_EQ(parse_npy(damaged).values.size(), values.size()); });
      EXPECT_THAT(status, testing::AnyOf(CHORD_OK, CHORD_INVALID_ARGUMENT)) << chord_last_error();
    }
  }
}

TEST(Trace, ReadsTheSameHoweverItWasSaved) {
  const Scratch scratch;
  const auto read = [&](const std::string& bytes) {
    const Trace trace = read_trace(scratch.write("trace", bytes), model());
    return std::pair(trace.describe().substr(0, trace.describe().find('\n')),
                     trace.sample(model().draw(Traffic::kUniform, 7, 1)).counts);
  };
  const auto clean = read("[[[0,0],[1,4]],[[0,0],[1,2]]]");
  EXPECT_THAT(clean.first, HasSubstr("4 routes, from 2 tokens and 1 MoE layers"));
  EXPECT_THAT(clean.first, HasSubstr("the busiest rank 1.50x"));
  EXPECT_EQ(read("\xef\xbb\xbf[\r\n\t[[1.0, 4e0]],\r\n\t[[1, 2]]\r\n]\r\n"), clean);
  EXPECT_EQ(read(R"({"model": "kimi", "top_k": 2, "topk_ids": [[1, 4], [1, 2]]})"), clean);
  EXPECT_EQ(read(npy("|i1", true, {2, 2, 2}, "\xff\xff\1\1\xff\xff\4\2")), clean);
}

TEST(Trace, ABadFileIsRefusedWithItsCause) {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[[1, 6]]", "token 0, layer 0 has id 6"},
      {"[[1, 2, 3, 4, 5, -1]]", "a count of -1"},
      {"[[1, 2, 3]]", "top_k (2) for ids, or its experts (6)"},
      {"[[1, 2], [3]]", "a list has 1 items"},
      {"[[1, 2], 3]", "side by side"},
      {"[1, [2, 3]]", "side by side"},
      {"[[1, 2.5]]", "2.5"},
      {"[[1, null]]", "null"},
      {"[[0, 0]]", "no routes"},
      {"[[1, 2]", "neither .npy nor JSON"},
      {R"({"a": [1, 2], "b": [1, 2]})", "more than one list"},
      {R"({"choices": [{}]})", "chord-convert-routing"},
      {"PK\3\4", "chord-convert-routing"},
      {npy("|O", false, {2}, "pickled"), "an integer type"},
      {npy("<i8", false, {2}, encoded(1, "<i8") + bytes_of(uint64_t{1} << 32, 8, false)), "4294967296"},
      {std::string(100000, '['), "nested more than 3 deep"}};
  for (const auto& [bytes, cause] : cases) {
    const std::filesystem::path file = scratch.write("bad", bytes);
    EXPECT_THAT([&] { read_trace(file, model()); }, testing::AllOf(fails_with("bad: "), fails_with(cause)));
  }
}

TEST(Limits, AnOversizedOrDeeplyNestedFileIsRefusedAtOnce) {
  const Scratch scratch;
  Profile profile;
  const std::filesystem::path huge = scratch.write("huge", "");
  resize_file(huge, size_t{1} << 40);
  EXPECT_THAT([&] { read_trace(huge, model()); }, fails_with("1024 MiB"));
  EXPECT_THAT([&] { read_model_config(huge, {}, profile); }, fails_with("64 MiB"));
  EXPECT_THAT([&] { read_profile(huge); }, fails_with("1 MiB"));
  const std::filesystem::path deep = scratch.write("deep", std::string(100000, '['));
  EXPECT_THAT([&] { read_model_config(deep, {}, profile); }, fails_with("nested"));
  EXPECT_THAT([&] { read_profile(deep); }, fails_with("nested"));
}

TEST(Trace, ADrawOfAStepsSizeIsThatStepOnOneRank) {
  const Trace trace({{3, 6}, {4, 2, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 4}}, model());
  std::set<std::vector<int>> seen;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const Routing routing = draw_routing(trace.sample(model().draw(Traffic::kUniform, 4, seed)));
    EXPECT_EQ(routing.expected_rows, 4);
    for (size_t first = 0; first < 8; first += 2)
      EXPECT_TRUE(routing.expert_of_route[first] < 0 ||
                  routing.expert_of_route[first] != routing.expert_of_route[first + 1]);
    seen.insert(routing.counts());
  }
  EXPECT_THAT(seen, ElementsAre(ElementsAre(0, 0, 4), ElementsAre(1, 1, 0), ElementsAre(4, 2, 0)));
}

TEST(Trace, EveryTuningDrawComesFromItAtItsOwnSize) {
  const Trace trace({{3, 2}, {1, 2, 1, 5, 1, 2}}, model());
  for (const Task& task : tuning_tasks(model(), &trace)) {
    for (const Draw& draw : task.unseen.draws) {
      EXPECT_EQ(std::reduce(draw.counts.begin(), draw.counts.end()), 2 * draw.tokens);
      EXPECT_EQ(std::ranges::max(draw.counts), draw.tokens);
    }
  }
}

}  // namespace
}  // namespace chord
