// Takes the place of laz.cpp on a system without LASzip.

#include "core/fail.hpp"
#include "io/las/laz.hpp"

namespace pumice::detail {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorKind::file,
       "this Pumice was built without LASzip, which LAZ needs; use LAS, or install Pumice from a "
       "wheel or with a conda tool");
}

}  // namespace

std::size_t decompress_laz(const LazStream& /*laz*/, const LasHeader& /*header*/,
                           std::int64_t /*begin*/, std::int64_t /*end*/,
                           const RecordSink& /*sink*/) {
  refuse();
}

LasRecord laszip_record(const LasHeader& /*header*/, std::uint32_t /*chunk_points*/) { refuse(); }

std::unique_ptr<LazEncoder> make_laz_encoder(int /*point_format*/, int /*record_bytes*/) {
  refuse();
}

}  // namespace pumice::detail
