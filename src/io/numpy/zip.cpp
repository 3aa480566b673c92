#include "io/numpy/zip.hpp"

#include <zlib.h>

#include <algorithm>
#include <memory>

#include <pumice/interrupt.hpp>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/records.hpp"
#include "io/text.hpp"

namespace pumice::detail {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

[[noreturn]] void fail_damaged() {
  fail(ErrorKind::file, "it is a truncated or damaged ZIP archive");
}

std::string_view part(std::string_view bytes, uint64_t start, uint64_t size,
                      std::string_view signature = {}) {
  if (start > bytes.size() || size > bytes.size() - start) fail_damaged();
  if (!bytes.substr(start).starts_with(signature)) fail_damaged();
  return bytes.substr(start, size);
}

struct Directory {
  uint64_t members;
  uint64_t start;
};

Directory find_directory(std::string_view bytes) {
  const std::size_t at = bytes.rfind("PK\x05\x06");
  const std::string_view end = part(bytes, at, 22);
  if (at < 20 || !bytes.substr(at - 20).starts_with("PK\x06\x07")) {
    return {load<uint16_t>(end, 10), load<uint32_t>(end, 16)};
  }
  const std::string_view wide = part(bytes, load<uint64_t>(bytes, at - 12), 56, "PK\x06\x06");
  return {load<uint64_t>(wide, 32), load<uint64_t>(wide, 48)};
}

/// Each value that is too large for 32 bits is in the extra block with number 1.
void widen(std::string_view extra, std::initializer_list<uint64_t*> values) {
  while (extra.size() >= 4) {
    const std::string_view block = part(extra, 4, load<uint16_t>(extra, 2));
    std::size_t at = 0;
    for (uint64_t* value : values) {
      if (load<uint16_t>(extra, 0) != 1 || *value != UINT32_MAX) continue;
      *value = load<uint64_t>(part(block, at, 8), 0);
      at += 8;
    }
    extra.remove_prefix(4 + block.size());
  }
}

/// `size` is only a claim, so the buffer grows as the data bears it out.
bool inflate_up_to(std::string_view packed, uint64_t size, bool must_end, std::string& plain) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return false;
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  int status = Z_OK;
  while (status == Z_OK) {
    check_interrupt();
    if (stream.total_out == plain.size()) {
      plain.resize(std::min<uint64_t>(size, 4 * std::max(plain.size(), packed.size())));
    }
    stream.next_out = reinterpret_cast<Bytef*>(plain.data()) + stream.total_out;
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(plain.size() - stream.total_out, 1 << 24);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  return (status == Z_STREAM_END || !must_end) && stream.total_out == size;
}

}  // namespace

std::vector<ZipMember> list_zip(std::string_view bytes) {
  auto [count, at] = find_directory(bytes);
  if (count > max_fields) {
    fail(ErrorKind::file, "it holds ", count, " files; the limit is ", max_fields);
  }
  std::vector<ZipMember> members;
  uint64_t all_packed = 0;
  for (; count > 0; --count) {
    const std::string_view entry = part(bytes, at, 46, "PK\x01\x02");
    const std::string_view name = part(bytes, at + entry.size(), load<uint16_t>(entry, 28));
    at += entry.size() + name.size();
    const std::string_view extra = part(bytes, at, load<uint16_t>(entry, 30));
    at += extra.size() + load<uint16_t>(entry, 32);

    uint64_t packed = load<uint32_t>(entry, 20);
    uint64_t size = load<uint32_t>(entry, 24);
    uint64_t start = load<uint32_t>(entry, 42);
    widen(extra, {&size, &packed, &start});
    const std::string_view local = part(bytes, start, 30, "PK\x03\x04");
    start += local.size() + load<uint16_t>(local, 26) + load<uint16_t>(local, 28);
    members.push_back({as_utf8(name), part(bytes, start, packed), size, load<uint32_t>(entry, 16),
                       load<uint16_t>(entry, 10)});
    // Members that share their bytes could unpack to any size.
    all_packed += packed;
    if (all_packed > bytes.size()) fail_damaged();
  }
  return members;
}

std::string unzip_start(const ZipMember& member, uint64_t bytes) {
  if (member.method != 0 && member.method != Z_DEFLATED) {
    fail(ErrorKind::file, in_quotes(member.name), " is compressed by method ", member.method,
         "; expected deflate, as numpy.savez_compressed uses");
  }
  if (member.method == 0) return std::string(member.packed.substr(0, bytes));
  std::string plain;
  if (!inflate_up_to(member.packed, std::min(bytes, member.size), bytes >= member.size, plain)) {
    fail_damaged();
  }
  return plain;
}

std::string unzip(const ZipMember& member) {
  std::string plain = unzip_start(member, UINT64_MAX);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(plain.data()), plain.size()) != member.checksum) {
    fail_damaged();
  }
  return plain;
}

}  // namespace pumice::detail
