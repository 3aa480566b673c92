#include <pumice/io/metadata_bytes.hpp>

#include <cstring>
#include <type_traits>

#include "io/source_details.hpp"

namespace pumice::detail {
namespace {

constexpr std::uint32_t layout_version = 2;

template <class T, class... Types>
constexpr bool is_one_of = (std::is_same_v<T, Types> || ...);

/// Writes values, or reads them in the same order. Either way it assigns to them.
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string_view input) : input_(input) {}

  /// Of the layout. Members that were added later keep their defaults.
  std::uint32_t version = layout_version;

  const std::string& output() const { return output_; }

  /// Structures are taken apart by bindings, so that a new member cannot be forgotten.
  template <class T>
  void pass(T& value) {
    if constexpr (is_one_of<T, PlyProperty>) {
      auto& [a, b, c] = value;
      pass_each(a, b, c);
    } else if constexpr (is_one_of<T, LasRecord, PcdDetails, PlyElement>) {
      auto& [a, b, c, d] = value;
      pass_each(a, b, c, d);
    } else if constexpr (is_one_of<T, SourceDetails>) {
      auto& [a, b, c, d, order] = value;
      pass_each(a, b, c, d);
      if (version >= 2) pass_each(order.step, order.positions);
    } else if constexpr (is_one_of<T, CloudMetadata>) {
      auto& [a, b, c, d, e, f, g, h, i, j] = value;
      pass_each(a, b, c, d, e, f, g, h);
      if (version >= 2) pass_each(i, j);
    } else if constexpr (is_one_of<T, LasHeader>) {
      auto& [a, b, c, d, e, f, g, h, i, j] = value;
      pass_each(a, b, c, d, e, f, g, h, i, j);
    } else {
      static_assert(std::is_trivially_copyable_v<T>);
      pass_bytes(&value, sizeof value);
    }
  }
  template <class A, class B>
  void pass(std::pair<A, B>& value) {
    pass_each(value.first, value.second);
  }
  void pass(bool& flag) {
    std::uint8_t byte = flag ? 1 : 0;
    pass(byte);
    flag = byte != 0;
  }
  void pass(std::string& text) {
    text.resize(pass_count(text.size()));
    pass_bytes(text.data(), text.size());
  }
  template <class T>
  void pass(std::vector<T>& values) {
    values.resize(pass_count(values.size()));
    for (T& value : values) pass(value);
  }
  template <class T>
  void pass(std::optional<T>& value) {
    if (pass_count(value ? 1 : 0) > 0) pass(value ? *value : value.emplace());
  }
  template <class K, class V>
  void pass(std::map<K, V>& map) {
    std::vector<std::pair<K, V>> entries(map.begin(), map.end());
    pass(entries);
    map = {entries.begin(), entries.end()};
  }
  void pass(std::shared_ptr<const SourceDetails>& shared) {
    std::optional<SourceDetails> details = shared ? std::optional(*shared) : std::nullopt;
    pass(details);
    if (details) shared = std::make_shared<SourceDetails>(std::move(*details));
  }

 private:
  void pass_each(auto&... values) { (pass(values), ...); }
  void require(std::uint64_t bytes) const {
    if (input_ && bytes > input_->size()) fail(ErrorKind::value, "the pickled cloud is truncated");
  }
  std::uint64_t pass_count(std::uint64_t count) {
    pass(count);
    require(count);
    return count;
  }
  void pass_bytes(void* data, std::size_t size) {
    require(size);
    if (input_) {
      std::memcpy(data, input_->data(), size);
      input_->remove_prefix(size);
    } else {
      output_.append(static_cast<const char*>(data), size);
    }
  }

  std::optional<std::string_view> input_;
  std::string output_;
};

void pass_metadata(Archive& archive, CloudMetadata& metadata) {
  archive.pass(archive.version);
  if (archive.version > layout_version) fail(ErrorKind::value, "a newer Pumice pickled this cloud");
  archive.pass(metadata);
}

}  // namespace

std::string metadata_to_bytes(const CloudMetadata& metadata) {
  Archive archive;
  CloudMetadata copy = metadata;
  pass_metadata(archive, copy);
  return archive.output();
}

CloudMetadata metadata_from_bytes(std::string_view bytes) {
  Archive archive(bytes);
  CloudMetadata metadata;
  pass_metadata(archive, metadata);
  return metadata;
}

}  // namespace pumice::detail
