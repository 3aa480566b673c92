// The LAZ format fixes every constant here: a reader must adapt its models in the same steps.

#include "io/las/chunk_table.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

#include "io/records.hpp"

namespace pumice::detail {
namespace {

/// Narrows an interval for each value, and puts out its leading bytes as they become known.
class RangeEncoder {
 public:
  /// Keeps the part from `low` to `high`, in units of 2^-`bits` of the interval. Without `high`,
  /// it keeps all from `low` on.
  void narrow(int bits, std::uint32_t low, std::optional<std::uint32_t> high) {
    const std::uint32_t unit = length_ >> bits;
    move(low * unit, (high ? *high * unit : length_) - low * unit);
  }

  void put_bits(int bits, std::uint32_t value) {
    if (bits > 19) {
      put_bits(16, value & 0xffff);
      put_bits(bits - 16, value >> 16);
    } else {
      narrow(bits, value, value + 1);
    }
  }

  /// A decoder reads four bytes ahead, so the last byte or two are padded to four.
  std::string finish() {
    const bool is_wide = length_ > 2 * least_length;
    move(is_wide ? least_length : least_length / 2, least_length >> (is_wide ? 1 : 9));
    return bytes_ + std::string(is_wide ? 3 : 2, '\0');
  }

 private:
  static constexpr std::uint32_t least_length = 1 << 24;

  void move(std::uint32_t step, std::uint32_t length) {
    base_ += step;
    bool carries = base_ < step;
    for (auto byte = bytes_.rbegin(); carries && byte != bytes_.rend(); ++byte) {
      *byte = static_cast<char>(*byte + 1);
      carries = *byte == 0;
    }
    for (length_ = length; length_ < least_length; length_ <<= 8, base_ <<= 8) {
      bytes_ += static_cast<char>(base_ >> 24);
    }
  }

  std::uint32_t base_ = 0;
  std::uint32_t length_ = UINT32_MAX;
  std::string bytes_;
};

/// Codes symbols by how often each has occurred.
class SymbolModel {
 public:
  explicit SymbolModel(std::uint32_t symbols) : counts_(symbols, 1), starts_(symbols) {
    adapt((symbols + 6) / 2);
  }

  void put(RangeEncoder& encoder, std::uint32_t symbol) {
    const bool is_last = symbol + 1 == starts_.size();
    encoder.narrow(bits, starts_[symbol],
                   is_last ? std::nullopt : std::optional(starts_[symbol + 1]));
    ++counts_[symbol];
    if (--remaining_ == 0) adapt(std::min(5 * period_ / 4, 8 * (counts_.size() + 6)));
  }

 private:
  static constexpr int bits = 15;

  void adapt(std::size_t period) {
    if (std::reduce(counts_.begin(), counts_.end()) > 1U << bits) {
      for (std::uint32_t& count : counts_) count = (count + 1) / 2;
    }
    const std::uint32_t scale = (1U << 31) / std::reduce(counts_.begin(), counts_.end());
    std::exclusive_scan(counts_.begin(), counts_.end(), starts_.begin(), 0U);
    for (std::uint32_t& start : starts_) start = scale * start >> (31 - bits);
    remaining_ = period_ = period;
  }

  std::vector<std::uint32_t> counts_;
  std::vector<std::uint32_t> starts_;
  std::size_t period_ = 0;
  std::size_t remaining_ = 0;
};

/// Codes bits by how often each has occurred.
class BitModel {
 public:
  void put(RangeEncoder& encoder, bool bit) {
    encoder.narrow(bits, bit ? zero_share_ : 0, bit ? std::nullopt : std::optional(zero_share_));
    zeros_ += bit ? 0 : 1;
    ++total_;
    if (--remaining_ > 0) return;
    if (total_ > 1U << bits) {
      zeros_ = (zeros_ + 1) / 2;
      total_ = std::max((total_ + 1) / 2, zeros_ + 1);
    }
    zero_share_ = zeros_ * ((1U << 31) / total_) >> (31 - bits);
    remaining_ = period_ = std::min(5 * period_ / 4, 64);
  }

 private:
  static constexpr int bits = 13;

  std::uint32_t zeros_ = 1;
  std::uint32_t total_ = 2;
  std::uint32_t zero_share_ = 1 << (bits - 1);
  int period_ = 4;
  int remaining_ = 4;
};

/// Codes the difference between two counts as its width in bits, and then its rank in that width.
class DifferenceCoder {
 public:
  DifferenceCoder() {
    for (int width = 1; width < 32; ++width) ranks_.emplace_back(1 << std::min(width, modelled));
  }

  /// Each of the table's two columns has its own model of the widths.
  void put(int column, std::int64_t difference) {
    const auto width = static_cast<int>(
        std::bit_width(static_cast<std::uint32_t>(difference > 0 ? difference - 1 : -difference)));
    widths_[column].put(encoder_, width);
    if (width == 0) return zero_or_one_.put(encoder_, difference == 1);
    const std::uint32_t rank = difference - 1 + (difference < 0 ? std::int64_t{1} << width : 0);
    const int plain = std::max(width - modelled, 0);
    ranks_[width - 1].put(encoder_, rank >> plain);
    if (plain > 0) encoder_.put_bits(plain, rank & ((1U << plain) - 1));
  }

  std::string finish() { return encoder_.finish(); }

 private:
  /// The leading bits of a rank that have a model.
  static constexpr int modelled = 8;

  RangeEncoder encoder_;
  std::array<SymbolModel, 2> widths_{SymbolModel(33), SymbolModel(33)};
  std::vector<SymbolModel> ranks_;
  BitModel zero_or_one_;
};

}  // namespace

std::string laz_chunk_table(std::span<const LazChunk> chunks, bool points_vary) {
  // The table starts with its version, which is 0, and its length.
  std::string head(8, '\0');
  store<std::uint32_t>(head, 4, chunks.size());
  if (chunks.empty()) return head;
  DifferenceCoder coder;
  LazChunk previous;
  for (const LazChunk& chunk : chunks) {
    if (points_vary) coder.put(0, chunk.points - previous.points);
    coder.put(1, chunk.bytes - previous.bytes);
    previous = chunk;
  }
  return head + coder.finish();
}

}  // namespace pumice::detail
