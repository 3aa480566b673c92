#pragma once

// LASzip can crash on a damaged header, so it is never shown a file's own.

#include <streambuf>

#include "io/las_header.hpp"

namespace pumice::detail {

/// A LAZ file in two pieces: a fresh header, and the input's compressed points.
struct LazStream {
  std::string front;
  std::string_view rest;
  /// The points in each chunk, which can be decompressed apart from the others; 1 if that varies.
  std::int64_t chunk_points = 1;
};

/// Checks that the file is consistent, and can hold the points that it claims.
LazStream make_laz_stream(std::string_view bytes, const LasFile& file);

/// Lets an istream read both pieces where they lie.
class LazBuffer : public std::streambuf {
 public:
  explicit LazBuffer(const LazStream& laz) : laz_(laz) { move_to(0); }

 protected:
  int_type underflow() override;
  pos_type seekoff(off_type offset, std::ios_base::seekdir from,
                   std::ios_base::openmode mode) override;
  pos_type seekpos(pos_type position, std::ios_base::openmode mode) override;

 private:
  off_type size() const { return std::ssize(laz_.front) + std::ssize(laz_.rest); }
  off_type position() const { return piece_start_ + (gptr() - eback()); }
  void move_to(off_type position);

  const LazStream& laz_;
  off_type piece_start_ = 0;
};

}  // namespace pumice::detail
