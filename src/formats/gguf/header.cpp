#include "formats/gguf/header.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "formats/gguf/tensor_types.hpp"
#include "formats/untrusted_text.hpp"

namespace assay::gguf {
namespace {

// docs/gguf.md lists these.
constexpr int64_t kMaxHeaderBytes = 128 << 20;
constexpr int64_t kMaxStringBytes = 64 << 20;
constexpr int64_t kMaxNameBytes = 1024;
constexpr int64_t kMaxEntries = 1 << 16;
constexpr int64_t kMaxArrayItems = 1 << 23;
constexpr int64_t kMaxRank = 4;
constexpr int64_t kMaxWeights = int64_t{1} << 48;

// The header's length is not stored, so the file is read as far as the parser gets.
class Cursor {
 public:
  explicit Cursor(const FileBytes& file) : file_(file), file_bytes_(file.size()) {}

  int64_t position() const { return position_; }
  // What errors name from now on.
  void enter(std::string field) { field_ = std::move(field); }
  [[noreturn]] void refuse(std::string found, std::string remedy = kGetItAgain) const {
    gguf::refuse(file_.name(), field_, std::move(found), std::move(remedy));
  }

  // The result lasts until the next call.
  std::string_view take(int64_t count) {
    if (position_ + count > std::ssize(bytes_)) read_until(position_ + count);
    position_ += count;
    return {bytes_.data() + position_ - count, static_cast<size_t>(count)};
  }

  template <typename Number>
  Number number() {
    return load<Number>(&take(sizeof(Number)).front());
  }

  // A count of things that each take at least `item_bytes` of what follows.
  int64_t count(const char* things, int64_t item_bytes, int64_t limit) {
    const auto value = number<uint64_t>();
    if (std::cmp_greater(value, limit) || std::cmp_greater(value * item_bytes, file_bytes_ - position_))
      refuse_count(value, things, item_bytes, limit);
    return static_cast<int64_t>(value);
  }

  std::string_view string(int64_t limit) { return take(count("bytes in a string", 1, limit)); }

  std::string finish() && {
    bytes_.resize(position_);
    return std::move(bytes_);
  }

 private:
  [[noreturn]] void refuse_count(uint64_t value, const char* things, int64_t item_bytes,
                                 int64_t limit) const {
    if (std::cmp_greater(value, (file_bytes_ - position_) / item_bytes))
      refuse(fmt::format("{} {}, more than a file of {} bytes can hold", value, things, file_bytes_));
    refuse(fmt::format("{} {}, over the limit of {}", value, things, limit));
  }

  void read_until(int64_t end) {
    constexpr int64_t kLeastRead = 64 << 10;
    constexpr int64_t kMostReadAhead = 2 << 20;
    if (end > file_bytes_) refuse(fmt::format("a truncated file of {} bytes", file_bytes_));
    if (end > kMaxHeaderBytes) refuse(fmt::format("a header over the limit of {} bytes", kMaxHeaderBytes));
    const int64_t held = std::ssize(bytes_);
    const int64_t ahead = held + std::clamp(held, kLeastRead, kMostReadAhead);
    bytes_.resize(std::max(end, std::min({ahead, file_bytes_, kMaxHeaderBytes})));
    file_.read(held, std::as_writable_bytes(std::span(bytes_).subspan(held)));
  }

  const FileBytes& file_;
  int64_t file_bytes_;
  std::string bytes_;
  int64_t position_ = 0;
  std::string field_;
};

void read_signature(Cursor& in) {
  const std::string_view magic = in.take(4);
  if (magic == "vers") in.refuse("what looks like a Git LFS pointer", "Run `git lfs pull` in its folder.");
  if (magic != "GGUF") {
    in.refuse(fmt::format("\"{}\" where a GGUF file starts with \"GGUF\"", excerpt(magic)),
              "Download the file itself, not a page that shows it.");
  }
  const auto version = in.number<uint32_t>();
  if (version == 2 << 24 || version == 3 << 24) in.refuse("a big-endian file", "Use a little-endian one.");
  if (version != 2 && version != 3)
    in.refuse(fmt::format("GGUF version {}, which is not supported", version), "Use version 2 or 3.");
}

ValueType read_value_type(Cursor& in) {
  const auto id = in.number<uint32_t>();
  if (id > static_cast<uint32_t>(ValueType::f64)) in.refuse(fmt::format("the unknown value type {}", id));
  return static_cast<ValueType>(id);
}

Metadata::Entry read_value(Cursor& in) {
  Metadata::Entry entry = {.type = read_value_type(in)};
  if (entry.type == ValueType::array) {
    entry = {.type = read_value_type(in), .is_array = true};
    if (entry.type == ValueType::array) in.refuse("an array of arrays");
    entry.count = in.count("items", value_bytes(entry.type), kMaxArrayItems);
  }
  entry.offset = in.position();
  if (entry.type == ValueType::string) {
    for (int64_t i = 0; i < entry.count; ++i) in.string(kMaxStringBytes);
  } else {
    in.take(entry.count * value_bytes(entry.type));
  }
  return entry;
}

// Its offset counts from the start of the data, and is not checked yet.
TensorEntry read_tensor(Cursor& in) {
  const auto rank = in.number<uint32_t>();
  if (rank > kMaxRank) in.refuse(fmt::format("a rank of {}, over the limit of {}", rank, kMaxRank));
  TensorEntry entry;
  int64_t weights = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const auto length = in.number<uint64_t>();
    if (length == 0 || std::cmp_greater(length, kMaxWeights / weights))
      in.refuse(fmt::format("a dimension of {}, which no tensor can have", length));
    entry.shape.insert(entry.shape.begin(), static_cast<int64_t>(length));
    weights *= entry.shape.front();
  }
  entry.type = in.number<uint32_t>();
  entry.offset = in.number<int64_t>();
  if (const TensorType* type = find_tensor_type(entry.type)) {
    if (const int64_t columns = rank == 0 ? 1 : entry.shape.back(); columns % type->block_weights != 0) {
      in.refuse(fmt::format("rows of {} weights, but {} has blocks of {}", columns, display_name(*type),
                            type->block_weights));
    }
    entry.bytes = weights / type->block_weights * type->block_bytes;
  }
  return entry;
}

template <typename Entry>
auto read_entries(Cursor& in, int64_t count, const char* kind, Entry (*read)(Cursor&)) {
  std::map<std::string, Entry, std::less<>> entries;
  for (int64_t i = 0; i < count; ++i) {
    in.enter(fmt::format("{} {}", kind, i + 1));
    std::string name(in.string(kMaxNameBytes));
    in.enter(name);
    if (!entries.emplace(std::move(name), read(in)).second)
      in.refuse(fmt::format("a second {} of this name", kind));
  }
  return entries;
}

int64_t read_alignment(const Metadata& metadata) {
  const int64_t alignment = metadata.integer("general.alignment", 32);
  if (!std::in_range<uint32_t>(alignment) || !std::has_single_bit(static_cast<uint32_t>(alignment)))
    metadata.refuse("general.alignment", fmt::format("{}, which is not a 32-bit power of two", alignment));
  return alignment;
}

void place_tensors(Header& header, int64_t header_bytes, int64_t file_bytes) {
  const Metadata& metadata = header.metadata;
  const int64_t alignment = read_alignment(metadata);
  const int64_t data_start = round_up(header_bytes, alignment);
  const int64_t data_bytes = file_bytes - data_start;
  std::map<int64_t, const TensorEntries::value_type*> by_offset;
  for (auto& named : header.tensors) {
    auto& [name, entry] = named;
    if (entry.offset < 0 || entry.offset > data_bytes - entry.bytes) {
      metadata.refuse(name, fmt::format("{} bytes at offset {}, past the end of a file of {} bytes",
                                        entry.bytes, static_cast<uint64_t>(entry.offset), file_bytes));
    }
    if (entry.offset % alignment != 0) {
      metadata.refuse(name, fmt::format("offset {}, which is not a multiple of the alignment, {}",
                                        entry.offset, alignment));
    }
    entry.offset += data_start;
    if (!by_offset.emplace(entry.offset, &named).second)
      metadata.refuse(name, "another tensor at its offset");
  }
  int64_t end = 0;
  for (const auto& [offset, named] : by_offset) {
    if (offset < end) metadata.refuse(named->first, "that it overlaps the tensor before it");
    end = offset + named->second.bytes;
  }
}

}  // namespace

Header read_header(const FileBytes& file) {
  constexpr int64_t kLeastTensorBytes = 24;
  constexpr int64_t kLeastKeyBytes = 13;
  Cursor in(file);
  read_signature(in);
  const int64_t tensor_count = in.count("tensors", kLeastTensorBytes, kMaxEntries);
  const int64_t key_count = in.count("keys", kLeastKeyBytes, kMaxEntries);
  Metadata::Entries keys = read_entries(in, key_count, "key", read_value);
  TensorEntries tensors = read_entries(in, tensor_count, "tensor", read_tensor);
  const int64_t header_bytes = in.position();
  Header header = {Metadata(file.name(), std::move(in).finish(), std::move(keys)), std::move(tensors)};
  place_tensors(header, header_bytes, file.size());
  return header;
}

}  // namespace assay::gguf
