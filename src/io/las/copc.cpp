#include "io/las/copc.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "io/file.hpp"
#include "io/las/header_layout.hpp"
#include "io/records.hpp"
#include "io/source_details.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

constexpr std::uint16_t info_id = 1;
constexpr std::uint16_t hierarchy_id = 1000;
constexpr std::size_t info_bytes = 160;
static_assert(sizeof(CopcNode) == 32);

/// Byte offsets in the info record.
namespace info_at {
constexpr std::size_t root_page = 40;
constexpr std::size_t times = 56;
}  // namespace info_at

/// The offset and the size of a page of the hierarchy.
using Page = std::array<std::uint64_t, 2>;

std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15;
  return state ^ state >> 29;
}

std::string page_of(const std::vector<CopcNode>& nodes) {
  std::string page(nodes.size() * sizeof(CopcNode), '\0');
  for (std::size_t i = 0; i < nodes.size(); ++i) store(page, i * sizeof(CopcNode), nodes[i]);
  return page;
}

/// The nodes of all pages. Of those with one key, the first counts.
std::optional<std::vector<CopcNode>> read_hierarchy(std::string_view bytes, Page root) {
  std::vector<CopcNode> nodes;
  std::set<std::array<std::int32_t, 4>> keys;
  // Pages that name each other would never end, but together they cannot exceed the file.
  std::uint64_t unread = bytes.size();
  for (std::vector pages{root}; !pages.empty();) {
    const auto [offset, size] = pages.back();
    pages.pop_back();
    if (size > unread || offset > bytes.size() - size) return std::nullopt;
    unread -= size;
    for (std::size_t at = 0; at + sizeof(CopcNode) <= size; at += sizeof(CopcNode)) {
      const auto node = load<CopcNode>(bytes, offset + at);
      if (node.points < 0) {
        pages.push_back({node.offset, static_cast<std::uint64_t>(node.bytes)});
      } else if (keys.insert(node.key).second) {
        nodes.push_back(node.points > 0 ? node : CopcNode{node.key, 0, 0, 0});
      }
    }
  }
  std::ranges::stable_sort(nodes, {}, &CopcNode::offset);
  return nodes;
}

std::optional<CopcIndex> carried_index(const CloudMetadata& metadata) {
  if (metadata.details == nullptr || !metadata.details->las) return std::nullopt;
  const std::vector<LasRecord>& records = metadata.details->las->records;
  const auto record = std::ranges::find_if(records, &LasRecord::is_copc);
  constexpr std::size_t first_node = info_bytes + 8;
  if (record == records.end() || record->payload.size() < first_node) return std::nullopt;
  const std::string& payload = record->payload;
  CopcIndex index{payload.substr(0, info_bytes), {}, load<std::uint64_t>(payload, info_bytes)};
  for (auto at = first_node; at + sizeof(CopcNode) <= payload.size(); at += sizeof(CopcNode)) {
    index.nodes.push_back(load<CopcNode>(payload, at));
  }
  return index;
}

template <class... Parts>
[[noreturn]] void refuse(const std::filesystem::path& path, const Parts&... reason) {
  fail_to_write(path, "the name stands for COPC, which Pumice writes only with the index of a ",
                "COPC input, and ", reason..., "; choose a name that ends in plain .laz");
}

}  // namespace

LasRecord CopcIndex::to_record() const {
  std::string payload = info + std::string(sizeof digest, '\0') + page_of(nodes);
  store(payload, info_bytes, digest);
  return LasRecord::make("copc", 0, std::move(payload));
}

std::uint64_t position_digest(const LasHeader& header, std::int64_t first_row,
                              std::string_view records) {
  std::uint64_t seed = 0;
  for (int axis = 0; axis < 3; ++axis) {
    seed = mix(seed, std::bit_cast<std::uint64_t>(header.scale[axis]));
    seed = mix(seed, std::bit_cast<std::uint64_t>(header.offset[axis]));
  }
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < records.size(); at += header.record_bytes) {
    const std::uint64_t with_xy = mix(mix(seed, first_row++), load<std::uint64_t>(records, at));
    sum += mix(with_xy, load<std::uint32_t>(records, at + 8));
  }
  return sum;
}

std::optional<CopcIndex> read_copc_index(std::string_view bytes, const LasHeader& header,
                                         const LazStream& laz) {
  const auto info = std::ranges::find_if(header.records, [](const LasRecord& record) {
    return record.is_copc() && record.id() == info_id && record.payload.size() >= info_bytes;
  });
  if (info == header.records.end() || header.minor_version < 4 || header.point_format < 6 ||
      header.point_format > 8 || laz.holds_more) {
    return std::nullopt;
  }
  auto nodes = read_hierarchy(bytes, load<Page>(info->payload, info_at::root_page));
  if (!nodes) return std::nullopt;
  std::int64_t points = 0;
  auto chunk = laz.entries.begin();
  for (const CopcNode& node : *nodes) {
    if (node.points == 0) continue;
    if (chunk == laz.entries.end() || chunk->first_point != points) return std::nullopt;
    points += node.points;
    ++chunk;
  }
  if (points != header.points) return std::nullopt;
  return CopcIndex{info->payload.substr(0, info_bytes), std::move(*nodes)};
}

std::optional<CopcIndex> copc_index_for(const std::filesystem::path& path,
                                        const CloudMetadata& metadata, std::int64_t points) {
  if (!lower_case(path.filename().native()).ends_with(".copc.laz")) return std::nullopt;
  std::optional<CopcIndex> index = carried_index(metadata);
  if (!index) refuse(path, "these points have no such index");
  std::int64_t indexed = 0;
  for (const CopcNode& node : index->nodes) indexed += std::max(node.points, 0);
  if (indexed != points) refuse(path, "that is for ", indexed, " points, not ", points);
  return index;
}

CopcWriter::CopcWriter(CopcIndex index, LasHeader& header) : index_(std::move(index)) {
  // Readers look for the info record right after a header of the standard size.
  header.block.resize(las_layout::block_sizes.at(header.minor_version));
  header.is_compressed = true;
  header.records.insert(
      header.records.begin(),
      {LasRecord::make("copc", info_id, index_.info), laszip_record(header, varying_chunks),
       LasRecord::make("copc", hierarchy_id, {}, /*is_extended=*/true)});
}

std::vector<std::int32_t> CopcWriter::chunk_points() const {
  std::vector<std::int32_t> points;
  for (const CopcNode& node : index_.nodes) {
    if (node.points > 0) points.push_back(node.points);
  }
  return points;
}

void CopcWriter::inspect(const LasHeader& header, std::int64_t first_row,
                         std::string_view records) {
  digest_ += position_digest(header, first_row, records);
}

void CopcWriter::finish(LasRecords& total, std::span<const LazChunk> chunks, std::uint64_t start,
                        std::uint64_t end, const std::filesystem::path& path) {
  if (digest_ != index_.digest || chunks.size() != chunk_points().size()) {
    refuse(path, "the points have been moved or reordered since");
  }
  auto chunk = chunks.begin();
  for (CopcNode& node : index_.nodes) {
    if (node.points <= 0) continue;
    node.offset = start;
    node.bytes = chunk++->bytes;
    start += node.bytes;
  }

  // The constructor put the info record first, and the hierarchy first among the extended ones.
  LasRecord& info = total.header.records.front();
  LasRecord& hierarchy = *std::ranges::find_if(total.header.records, &LasRecord::is_extended);
  hierarchy.payload = page_of(index_.nodes);
  store(info.payload, info_at::root_page,
        Page{end + hierarchy.head.size(), hierarchy.payload.size()});
  store(info.payload, info_at::times, total.summary.time_range());
}

}  // namespace pumice::detail
