#pragma once

// LASzip can crash on a damaged header, so it is never shown a file's own.

#include <streambuf>

#include "io/las/header.hpp"
#include "io/pieces.hpp"

namespace pumice::detail {

/// A place where LASzip can start.
struct LazEntry {
  std::int64_t first_point = 0;
  /// It can carry on up to this point.
  std::int64_t end_point = 0;
  std::string_view bytes;
};

/// A LAZ file in two pieces: a fresh header, and the input's compressed points from any entry.
struct LazStream {
  std::string front{};
  /// In order of their first points.
  std::vector<LazEntry> entries{};
  /// The points in each chunk, which can be decompressed apart from the others; 1 if that varies.
  std::int64_t chunk_points = 1;
  /// If not, LASzip cannot seek.
  bool has_table = false;
  /// Whether points are known to follow the declared ones. Before LAS 1.4's point formats, a chunk
  /// has no count, so only a whole further chunk shows.
  bool holds_more = false;
};

/// Checks that the file is consistent, and can hold the points that it claims.
LazStream make_laz_stream(std::string_view bytes, const LasFile& file, Pieces* pieces);

/// Lets an istream read both pieces where they lie.
class LazBuffer : public std::streambuf {
 public:
  LazBuffer(std::string_view front, std::string_view rest) : front_(front), rest_(rest) {
    move_to(0);
  }

 protected:
  int_type underflow() override;
  pos_type seekoff(off_type offset, std::ios_base::seekdir from,
                   std::ios_base::openmode mode) override;
  pos_type seekpos(pos_type position, std::ios_base::openmode mode) override;

 private:
  off_type size() const { return std::ssize(front_) + std::ssize(rest_); }
  off_type position() const { return piece_start_ + (gptr() - eback()); }
  void move_to(off_type position);

  std::string_view front_;
  std::string_view rest_;
  off_type piece_start_ = 0;
};

}  // namespace pumice::detail
