// Reads packed weights back on the host.
#pragma once

#include <cstring>
#include <vector>

#include "formats/int4.hpp"
#include "reference/reference.hpp"

namespace chord {

/// With N and K padded as they are stored.
inline HostExpert unpack(const std::vector<uint8_t>& bytes, packed::Extent extent, int expert) {
  HostExpert out{extent.strips * packed::kStripChannels, extent.steps * packed::kStepK, {}, {}};
  out.words.resize(static_cast<size_t>(out.n) * out.k / 8);
  out.scales.resize(out.words.size() / 4);
  for (int i = 0; i < extent.bricks_per_step() * extent.steps; ++i) {
    const int brick = i / extent.steps;
    const int step = i % extent.steps;
    const size_t first = extent.index(expert, brick, step) * Int4::kBrickBytes;
    const auto index_of = [&](packed::Position p) {
      return (brick * packed::kBrickChannels + p.channel) * out.k + step * packed::kStepK + p.k;
    };
    for (int nibble = 0; nibble < 2 * Int4::kBrickCodeBytes; ++nibble) {
      const int at = index_of(Int4::code_position(nibble / 8, nibble % 8));
      out.words[at / 8] |= (bytes.at(first + nibble / 2) >> nibble % 2 * 4 & 15U) << at % 8 * 4;
    }
    for (int scale = 0; scale < (Int4::kBrickBytes - Int4::kBrickCodeBytes) / 2; ++scale) {
      const packed::Position p = Int4::scale_position(scale);
      Bits16 folded = 0;
      std::memcpy(&folded, &bytes.at(first + Int4::kBrickCodeBytes + sizeof(Bits16) * scale), sizeof(Bits16));
      out.scales[index_of(p) / packed::kGroupK] =
          to_bits(from_bits(folded) / (p.channel % 2 == 0 ? Int4::kEvenScaleFold : Int4::kOddScaleFold));
    }
  }
  return out;
}

}  // namespace chord
