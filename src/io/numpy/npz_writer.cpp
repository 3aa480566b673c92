// The archive is always ZIP64 and never compressed, so there is one layout for arrays of any size.

#include "io/numpy/npz_writer.hpp"

#include <zlib.h>

#include <set>

#include "core/fail.hpp"
#include "io/numpy/npy_header.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

constexpr uint16_t zip64_version = 45;
constexpr uint16_t zip64_tag = 1;
/// Says that the true number is in the ZIP64 field.
constexpr uint32_t see_zip64 = UINT32_MAX;

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

uint32_t continue_checksum(uint32_t checksum, std::string_view bytes) {
  if (bytes.empty()) return checksum;
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// What a member's own header shares with its entry in the directory.
std::string describe_member(const std::string& name, uint32_t checksum, uint16_t extra_bytes) {
  constexpr uint16_t name_is_utf8 = 1 << 11;
  constexpr uint16_t stored = 0;
  constexpr uint32_t start_of_1980 = 0x210000;
  return packed(zip64_version, name_is_utf8, stored, start_of_1980, checksum, see_zip64, see_zip64,
                static_cast<uint16_t>(name.size()), extra_bytes);
}

std::string end_of_archive(uint64_t members, uint64_t directory_bytes, uint64_t directory_start) {
  constexpr uint64_t record_bytes = 44;
  constexpr uint32_t disk = 0;
  return "PK\x06\x06" +
         packed(record_bytes, zip64_version, zip64_version, disk, disk, members, members,
                directory_bytes, directory_start) +
         "PK\x06\x07" + packed(disk, directory_start + directory_bytes, uint32_t{1}) +
         "PK\x05\x06" + packed(disk, see_zip64, see_zip64, see_zip64, uint16_t{0});
}

}  // namespace

void write_npz_arrays(OutputFile& file, const std::vector<std::pair<std::string, Tensor>>& arrays) {
  std::set<std::string> names;
  std::string directory;
  uint64_t start = 0;
  for (const auto& [key, array] : arrays) {
    const std::string name = as_utf8(key) + ".npy";
    if (!names.insert(name).second) {
      fail(ErrorKind::value, "two arrays would both be named ", in_quotes(key), "; rename one");
    }
    if (key.size() > longest_npy_name || key.find('\0') != std::string::npos) {
      fail(ErrorKind::value, "an array is named ", in_quotes(key), "; expected up to ",
           longest_npy_name, " bytes, and no NUL");
    }
    const Tensor host = array.to(Device()).contiguous();
    const std::string header = npy_header(npy_description(host.dtype()), host.shape());
    const std::string_view values(static_cast<const char*>(host.data()),
                                  static_cast<std::size_t>(host.size()) * itemsize(host.dtype()));
    const uint32_t checksum = continue_checksum(continue_checksum(0, header), values);
    const uint64_t size = header.size() + values.size();
    const std::string front = join_text("PK\x03\x04", describe_member(name, checksum, 20), name,
                                        packed(zip64_tag, uint16_t{16}, size, size), header);
    file.write(front);
    file.write(values);
    // After the shared part: no comment, the first disk, and no attributes.
    directory += join_text("PK\x01\x02", packed(zip64_version), describe_member(name, checksum, 28),
                           std::string(10, '\0'), packed(see_zip64), name,
                           packed(zip64_tag, uint16_t{24}, size, size, start));
    start += front.size() + values.size();
  }
  file.write(directory + end_of_archive(arrays.size(), directory.size(), start));
}

}  // namespace pumice::detail
