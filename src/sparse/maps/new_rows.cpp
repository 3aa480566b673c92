#include "sparse/maps/new_rows.hpp"

#include <numeric>

#include <pumice/views.hpp>

#include "core/fail.hpp"
#include "core/jobs/primitives.hpp"
#include "kernels/geometry/job.hpp"
#include "sparse/maps/tap_table.hpp"

namespace pumice::detail {
namespace {

using Rule = Proposer::Rule;

Proposer make_proposer(CellArray inputs, const GridWindow& window, Rule rule,
                       const std::vector<int>& extent) {
  using Limits = std::numeric_limits<std::int32_t>;
  Proposer proposer{};
  proposer.inputs = inputs;
  proposer.window = window;
  proposer.rule = rule;
  proposer.first = extent.empty() ? Limits::min() : 0;
  std::int64_t slots = 1;
  for (int a = 0; a < max_grid_dims; ++a) {
    const GridWindow::Axis& axis = window.axis[a];
    const int period =
        rule == Rule::fine_reached ? 1 : axis.stride / std::gcd(axis.stride, axis.dilation);
    const int choices = rule == Rule::coarse_cell ? 1 : ceil_div(axis.size, period);
    proposer.period[a] = period;
    proposer.choices[a] = Divisor(choices);
    proposer.last[a] = a < std::ssize(extent) ? extent[a] - 1 : Limits::max();
    slots *= choices;
  }
  proposer.slots = Divisor(slots);
  return proposer;
}

Tensor table_for(const Stream& stream, const Proposer& proposer, std::int64_t rows) {
  if (proposer.rule == Rule::coarse_cell) return {};
  return blank_table(stream, proposer.window.taps(), rows);
}

NewRows by_sorting(const Stream& stream, const Proposer& proposer, std::int64_t inputs,
                   const Bounds& bounds) {
  const auto slots = static_cast<int>(proposer.slots.value());
  const Tensor sites =
      empty({inputs * slots, proposer.inputs.columns}, DType::int32, stream.device());
  const Tensor taps = empty({inputs * slots}, DType::int32, stream.device());
  for_each_item(stream, taps.size(),
                ProposeOutputs{proposer, cell_array(sites), taps.data<std::int32_t>()});
  const CellGroups groups = group_cells(stream, sites, bounds);
  const Tensor table = table_for(stream, proposer, groups.distinct.shape(0));
  if (proposer.rule != Rule::coarse_cell) {
    for_each_item(stream, inputs,
                  LinkProposals{groups.group_of_row.data<std::int32_t>(), taps.data<std::int32_t>(),
                                slots, map_table(table)});
  }
  return {groups.distinct, table};
}

NewRows by_bitmap(const Stream& stream, const Proposer& proposer, std::int64_t proposals,
                  const Bounds& bounds) {
  SiteBitmap sites{};
  std::int64_t cells = 1;
  for (int c = proposer.inputs.columns - 1; c >= 0; --c) {
    sites.low[c] = static_cast<std::int32_t>(bounds.low[c]);
    sites.weight[c] = static_cast<std::uint32_t>(cells);
    cells *= bounds.high[c] - bounds.low[c] + 1;
  }
  const std::int64_t groups = ceil_div(cells, SiteBitmap::group_bits);
  const Tensor block =
      zeros({groups * (SiteBitmap::group_words + 1)}, DType::int32, stream.device());
  sites.words = static_cast<std::uint32_t*>(block.data());
  sites.counts = block.data<std::int32_t>() + groups * SiteBitmap::group_words;
  for_each_item(stream, proposals, MarkSites{proposer, sites});
  submit(stream, PrefixSumJob{sites.counts, groups});

  const std::int64_t rows = select(block, 0, -1).item<std::int32_t>();
  const Tensor outputs = empty({rows, proposer.inputs.columns}, DType::int32, stream.device());
  const Tensor table = table_for(stream, proposer, rows);
  for_each_item(
      stream, proposals,
      LinkSites{
          proposer, sites, cell_array(outputs), {static_cast<std::int32_t*>(table.data()), rows}});
  return {outputs, table};
}

/// Whether clearing and summing a bitmap of the box costs less than sorting the proposals. A GPU
/// clears 8 MB in the time of one launch.
bool suits_bitmap(Device device, std::int64_t proposals, const Bounds& bounds, int columns) {
  double cells = 1;
  for (int c = 0; c < columns; ++c)
    cells *= static_cast<double>(bounds.high[c] - bounds.low[c] + 1);
  const double most = std::max(static_cast<double>(proposals) * SiteBitmap::group_bits,
                               device_info(device).is_gpu ? 0x1p26 : 0);
  return proposals > 0 && cells <= std::min(most, 0x1p31);
}

}  // namespace

NewRows find_new_rows(std::string_view op, const Stream& stream, CoordinateSet& inputs,
                      const GridWindow& window, Proposer::Rule rule, const Bounds& bounds,
                      const std::vector<int>& extent) {
  const Proposer proposer = make_proposer(inputs.cells(stream), window, rule, extent);
  const std::int64_t proposals = inputs.rows * proposer.slots.value();
  if (proposals > max_rows) {
    fail(ErrorKind::value, op, ": ", inputs.rows, " rows link to ", proposals,
         " sites; the limit is ", max_rows, ", so split the cloud");
  }
  return suits_bitmap(inputs.device, proposals, bounds, inputs.dims + 1)
             ? by_bitmap(stream, proposer, proposals, bounds)
             : by_sorting(stream, proposer, inputs.rows, bounds);
}

}  // namespace pumice::detail
