#include "io/las/laz.hpp"

#include <algorithm>
#include <istream>
#include <memory>
#include <optional>
#include <ostream>
#include <utility>

#include <laszip/laszip_api.h>

#include <pumice/interrupt.hpp>

#include "core/fail.hpp"
#include "io/las/header_layout.hpp"
#include "io/las/layout.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

class Laszip {
 public:
  explicit Laszip(const char* failure) : failure_(failure) {
    if (laszip_create(&handle_) != 0) fail(ErrorKind::out_of_memory, "no memory for LASzip");
  }
  ~Laszip() {
    // It frees nothing while open. Closing what is not open only returns an error.
    laszip_close_reader(handle_);
    laszip_close_writer(handle_);
    laszip_destroy(handle_);
  }
  Laszip(const Laszip&) = delete;
  Laszip& operator=(const Laszip&) = delete;

  template <class Function, class... Arguments>
  void call(Function function, Arguments&&... arguments) const {
    if (function(handle_, std::forward<Arguments>(arguments)...) == 0) return;
    laszip_CHAR* message = nullptr;
    laszip_get_error(handle_, &message);
    fail(ErrorKind::file, failure_, "; LASzip says ", in_quotes(message, 200));
  }

  laszip_point& point() const {
    laszip_point* point = nullptr;
    call(laszip_get_point_pointer, &point);
    return *point;
  }

 private:
  laszip_POINTER handle_ = nullptr;
  const char* failure_;
};

/// Converts between a file's record and LASzip's structure, which starts as point format 0 does.
class RecordCodec {
 public:
  RecordCodec(int point_format, int record_bytes)
      : parts_(las_parts(point_format)),
        is_extended_(point_format >= 6),
        extra_bytes_(record_bytes - standard_bytes(point_format)) {}

  void to_record(laszip_point& point, char* record) const {
    Flags flags{};
    if (is_extended_) {
      flags[0] = point.extended_return_number | point.extended_number_of_returns << 4;
      flags[1] = point.extended_classification_flags | point.extended_scanner_channel << 4 |
                 point.scan_direction_flag << 6 | point.edge_of_flight_line << 7;
    }
    for_each_part(point, flags, [&](const void* part, std::size_t size) {
      std::memcpy(record, part, size);
      record += size;
    });
  }

  void from_record(const char* record, laszip_point& point) const {
    Flags flags{};
    for_each_part(point, flags, [&](void* part, std::size_t size) {
      std::memcpy(part, record, size);
      record += size;
    });
    if (!is_extended_) return;
    point.extended_point_type = 1;
    point.extended_return_number = flags[0] & 15;
    point.extended_number_of_returns = flags[0] >> 4;
    point.extended_classification_flags = flags[1] & 15;
    point.extended_scanner_channel = flags[1] >> 4 & 3;
    point.scan_direction_flag = flags[1] >> 6 & 1;
    point.edge_of_flight_line = flags[1] >> 7;
    // LASzip wants the older members to agree.
    point.synthetic_flag = flags[1] & 1;
    point.keypoint_flag = flags[1] >> 1 & 1;
    point.withheld_flag = flags[1] >> 2 & 1;
    point.classification = point.extended_classification < 32 ? point.extended_classification : 0;
  }

 private:
  using Flags = std::array<std::uint8_t, 2>;

  template <class Visit>
  void for_each_part(laszip_point& point, Flags& flags, const Visit& visit) const {
    if (is_extended_) {
      visit(&point, offsetof(laszip_point, intensity) + 2);
      visit(flags.data(), 2);
      visit(&point.extended_classification, 1);
      visit(&point.user_data, 1);
      visit(&point.extended_scan_angle, 2);
      visit(&point.point_source_ID, 2);
    } else {
      visit(&point, offsetof(laszip_point, point_source_ID) + 2);
    }
    if (parts_.has_time) visit(&point.gps_time, 8);
    if (parts_.has_color) visit(point.rgb, 6);
    if (parts_.has_infrared) visit(point.rgb + 3, 2);
    if (parts_.has_waveform) visit(point.wave_packet, sizeof point.wave_packet);
    if (extra_bytes_ > 0) visit(point.extra_bytes, extra_bytes_);
  }

  LasParts parts_;
  bool is_extended_;
  int extra_bytes_;
};

/// Lets an istream read the two pieces of a `LazStream` as one file, without copying them.
class LazBuffer : public std::streambuf {
 public:
  LazBuffer(std::string_view front, std::string_view rest) : front_(front), rest_(rest) {}

  std::size_t read_of_rest() const {
    return std::max<off_type>(position() - std::ssize(front_), 0);
  }

 protected:
  int_type underflow() override {
    if (position() == size()) return traits_type::eof();
    seekpos(position(), std::ios::in);
    return traits_type::to_int_type(*gptr());
  }
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override {
    const off_type base = from == std::ios::beg ? 0 : from == std::ios::cur ? position() : size();
    return seekpos(base + offset, mode);
  }
  pos_type seekpos(pos_type target, std::ios::openmode /*mode*/) override {
    if (target < 0 || target > size()) return -1;
    const bool is_in_front = target < std::ssize(front_);
    const std::string_view piece = is_in_front ? front_ : rest_;
    piece_start_ = is_in_front ? 0 : std::ssize(front_);
    char* first = const_cast<char*>(piece.data());
    setg(first, first + (off_type(target) - piece_start_), first + piece.size());
    return target;
  }

 private:
  off_type size() const { return std::ssize(front_) + std::ssize(rest_); }
  off_type position() const { return piece_start_ + (gptr() - eback()); }

  std::string_view front_;
  std::string_view rest_;
  off_type piece_start_ = 0;
};

/// Decompresses points in order, from the one given up to `end_point`.
class Decoder {
 public:
  Decoder(const LazStream& laz, std::int64_t first)
      : entry_(laz.entry_of(first)), buffer_(laz.front, entry_.bytes) {
    laszip_BOOL is_compressed = 0;
    laszip_.call(laszip_open_reader_stream, stream_, &is_compressed);
    point_ = &laszip_.point();
    if (laz.has_table && first > 0) {
      laszip_.call(laszip_seek_point, first);
    } else {
      for (std::int64_t point = entry_.first_point; point < first; ++point) next();
    }
  }

  std::int64_t end_point() const { return entry_.end_point; }
  std::size_t bytes_read() const { return buffer_.read_of_rest(); }

  laszip_point& next() {
    laszip_.call(laszip_read_point);
    return *point_;
  }

 private:
  const LazEntry& entry_;
  LazBuffer buffer_;
  std::istream stream_{&buffer_};
  Laszip laszip_{"it is truncated or damaged"};
  laszip_point* point_ = nullptr;
};

/// Takes what LASzip writes for a file of one chunk, and keeps the chunk alone. The table's
/// position comes before the chunk, and is filled in last; the table comes after it.
class ChunkBuffer : public std::streambuf {
 public:
  std::string take_chunk_bytes() {
    // Until it is filled in, the position is 0.
    const auto table = load<std::int64_t>(table_position_, 0);
    if (table > 0) bytes_.resize(bytes_.size() - (end_ - table));
    return std::exchange(bytes_, {});
  }

 protected:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    if (position_ < std::ssize(table_position_)) {
      table_position_.replace(position_, count, bytes, count);
    } else {
      bytes_.append(bytes, count);
    }
    position_ += count;
    end_ = std::max(end_, position_);
    return count;
  }
  int_type overflow(int_type byte) override {
    const char value = traits_type::to_char_type(byte);
    if (byte != traits_type::eof()) xsputn(&value, 1);
    return traits_type::not_eof(byte);
  }
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override {
    const off_type base = from == std::ios::beg ? 0 : from == std::ios::cur ? position_ : end_;
    return seekpos(base + offset, mode);
  }
  pos_type seekpos(pos_type target, std::ios::openmode /*mode*/) override {
    return position_ = target;
  }

 private:
  std::string table_position_ = std::string(8, '\0');
  std::string bytes_;
  off_type position_ = 0;
  off_type end_ = 0;
};

constexpr const char* compression_failure = "cannot compress the points";

void set_format(const Laszip& laszip, int point_format, int record_bytes,
                std::uint32_t chunk_points) {
  laszip.call(laszip_request_native_extension, 1);
  laszip.call(laszip_set_point_type_and_size, point_format, record_bytes);
  laszip.call(laszip_set_chunk_size, chunk_points);
}

class Encoder final : public LazEncoder {
 public:
  Encoder(int point_format, int record_bytes)
      : codec_(point_format, record_bytes), record_bytes_(record_bytes) {
    // The size is fixed, since a writer of varying chunks leaks its table.
    set_format(laszip_, point_format, record_bytes, INT32_MAX);
    laszip_.call(laszip_open_writer_stream, stream_, /*compress=*/1, /*do_not_write_header=*/1);
  }

  void write(std::string_view records) override {
    laszip_point& point = laszip_.point();
    for (std::size_t at = 0; at < records.size(); at += record_bytes_) {
      codec_.from_record(records.data() + at, point);
      laszip_.call(laszip_write_point);
    }
  }

  void finish() override {
    try {
      laszip_.call(laszip_close_writer);
    } catch (const Error&) {
      check_stream();
      throw;
    }
  }

  std::string take_bytes() override {
    check_stream();
    return buffer_.take_chunk_bytes();
  }

 private:
  void check_stream() const {
    if (!stream_) fail(ErrorKind::out_of_memory, "no memory for the compressed points");
  }

  RecordCodec codec_;
  int record_bytes_;
  ChunkBuffer buffer_;
  std::ostream stream_{&buffer_};
  Laszip laszip_{compression_failure};
};

}  // namespace

std::size_t decompress_laz(const LazStream& laz, const LasHeader& header, std::int64_t begin,
                           std::int64_t end, const RecordSink& sink) {
  const RecordCodec codec(header.point_format, header.record_bytes);
  std::optional<Decoder> decoder;
  std::string records;
  for (std::int64_t first = begin; first < end; first += laz_batch_points) {
    check_interrupt();
    records.resize(std::min(laz_batch_points, end - first) * header.record_bytes);
    std::int64_t point = first;
    for (std::size_t at = 0; at < records.size(); at += header.record_bytes, ++point) {
      if (!decoder || point == decoder->end_point()) decoder.emplace(laz, point);
      codec.to_record(decoder->next(), records.data() + at);
    }
    sink(first, records);
  }
  if (!decoder) return 0;
  // On entering a chunk, LASzip checks it against the table, which the next range will seek by.
  if (laz.has_table && end < header.points) decoder->next();
  return decoder->bytes_read();
}

LasRecord laszip_record(const LasHeader& header, std::uint32_t chunk_points) {
  const Laszip laszip(compression_failure);
  set_format(laszip, header.point_format, header.record_bytes, chunk_points);
  laszip_U8* record = nullptr;
  laszip_U32 size = 0;
  laszip.call(laszip_create_laszip_vlr, &record, &size);
  const laszip_U8* head = record;
  const laszip_U8* payload = head + las_layout::head_bytes;
  return {{head, payload}, {payload, head + size}};
}

std::unique_ptr<LazEncoder> make_laz_encoder(int point_format, int record_bytes) {
  return std::make_unique<Encoder>(point_format, record_bytes);
}

}  // namespace pumice::detail
