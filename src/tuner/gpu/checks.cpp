#include "gpu/checks.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "gpu/kernels.hpp"

namespace chord {
namespace {

// Up to this size, one copy of a whole buffer is quicker than one for each row.
constexpr size_t kWholeCopyBytes = 16 << 20;

std::vector<ReferenceTile> reference_tiles(const Plan& plan) {
  std::vector<ReferenceTile> tiles;
  const auto rows_of = plan.rows_of_experts();
  for (int expert = 0; expert < plan.experts; ++expert) {
    for (size_t i = 0; i < rows_of[expert].size(); ++i) {
      if (i % kReferenceTileRows == 0)
        std::ranges::fill(tiles.emplace_back(ReferenceTile{expert, {}}).rows, -1);
      std::span(tiles.back().rows)[i % kReferenceTileRows] = rows_of[expert][i];
    }
  }
  return tiles;
}

std::vector<int> spread(const std::vector<int>& values, size_t most) {
  if (values.size() <= most) return values;
  std::vector<int> chosen(most);
  for (size_t i = 0; i < most; ++i)
    chosen[i] = values[i * (values.size() - 1) / std::max<size_t>(most - 1, 1)];
  return chosen;
}

std::vector<Bits16> download_rows(const DeviceBuffer& buffer, const std::vector<int>& rows, size_t width,
                                  int divisor) {
  const bool whole = buffer.bytes() <= kWholeCopyBytes;
  std::vector<Bits16> source = whole ? buffer.download<Bits16>() : std::vector<Bits16>{};
  std::vector<Bits16> values;
  for (const int row : rows) {
    const size_t first = row / divisor * width;
    if (!whole) source = buffer.download<Bits16>(first, width);
    std::ranges::copy(std::span(source).subspan(whole ? first : 0, width), std::back_inserter(values));
  }
  return values;
}

}  // namespace

void poison_output(Operands& operands) { operands.out.fill(kPoisonByte); }

DeviceBuffer reference_output(const DeviceWeights& weights, const DeviceBuffer& x, const Plan& plan) {
  DeviceBuffer out(plan.output_rows() * weights.columns() * sizeof(Bits16));
  const std::vector<ReferenceTile> tiles = reference_tiles(plan);
  const DeviceBuffer device_tiles(tiles);
  run_reference({x.data<Bits16>(), weights.arrays(), out.data<Bits16>(), device_tiles.data<ReferenceTile>(),
                 static_cast<int>(tiles.size()), weights.packed().n, weights.packed().k, plan.top_k,
                 weights.recipe()});
  check_cuda(cudaGetLastError(), "launching the reference");
  check_cuda(cudaDeviceSynchronize(), "running the reference");
  return out;
}

GpuCheck::GpuCheck(const Operands& operands, const Plan& plan)
    : GpuCheck(reference_output(*operands.weights, operands.x, plan), plan.expert_of_row,
               operands.weights->columns(), Tolerance::of_gemm(operands.weights->recipe())) {}

GpuCheck::GpuCheck(DeviceBuffer reference, const std::vector<int>& expert_of_row, int columns,
                   Tolerance tolerance)
    : expert_of_row_(expert_of_row),
      reference_(std::move(reference)),
      errors_(expert_of_row.size() * sizeof(float)),
      columns_(columns),
      tolerance_(tolerance) {}

std::vector<float> GpuCheck::row_errors(const DeviceBuffer& out) const {
  check_cuda(cudaDeviceSynchronize(), "running the kernel");
  compare_rows(out.data<Bits16>(), reference_.data<Bits16>(), expert_of_row_.data<int>(),
               static_cast<int>(errors_.bytes() / sizeof(float)), columns_, tolerance_,
               errors_.data<float>());
  check_cuda(cudaGetLastError(), "launching the comparison");
  return errors_.download<float>();
}

float GpuCheck::worst_error(const Operands& operands) const {
  const std::vector<float> errors = row_errors(operands.out);
  const std::vector<int> experts = expert_of_row_.download<int>();
  float worst = 0;
  for (size_t row = 0; row < errors.size(); ++row) {
    if (experts[row] >= 0) worst = std::max(worst, errors[row]);
  }
  return worst;
}

std::string GpuCheck::fault(const DeviceBuffer& out, const DeviceBuffer& workspace) const {
  const std::vector<float> errors = row_errors(out);
  const auto is_wrong = [](float error) { return !(error <= 1); };
  if (const auto first = std::ranges::find_if(errors, is_wrong); first != errors.end()) {
    return fmt::format("{} of {} rows are wrong; the first, row {}, by {:.3g} times the tolerance",
                       std::ranges::count_if(errors, is_wrong), errors.size(), first - errors.begin(),
                       *first);
  }
  return out.guards_intact() && workspace.guards_intact() ? "" : "it wrote outside its buffers";
}

CpuCheck::CpuCheck(const Operands& operands, const Plan& plan, size_t experts, size_t rows_per_expert) {
  const auto rows_of = plan.rows_of_experts();
  std::vector<int> busy;
  for (int expert = 0; expert < plan.experts; ++expert) {
    if (!rows_of[expert].empty()) busy.push_back(expert);
  }
  for (const int expert : spread(busy, experts)) {
    const std::vector<int> rows = spread(rows_of[expert], rows_per_expert);
    const std::vector<Bits16> x = download_rows(operands.x, rows, operands.weights->packed().k, plan.top_k);
    std::ranges::copy(rows, std::back_inserter(rows_));
    const HostExpert host = operands.weights->download(expert);
    std::ranges::copy(activated(reference_rows(host, x), host.n, host.recipe),
                      std::back_inserter(reference_));
  }
}

std::string CpuCheck::fault(const Operands& operands) const {
  const size_t n = operands.weights->columns();
  const std::vector<Bits16> out = download_rows(operands.out, rows_, n, 1);
  for (size_t i = 0; i < rows_.size(); ++i) {
    const float error = row_error(std::span(out).subspan(i * n, n), std::span(reference_).subspan(i * n, n),
                                  Tolerance::of_gemm(operands.weights->recipe()));
    if (!(error <= 1))
      return fmt::format("row {} is off the CPU reference by {:.3g} times the tolerance", rows_[i], error);
  }
  return "";
}

}  // namespace chord
