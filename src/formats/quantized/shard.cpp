#include "formats/quantized/shard.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/output_file.hpp"

namespace assay::quantized {

Shard::Shard(std::filesystem::path path, std::vector<WrittenPart> parts, std::string_view format)
    : path_(std::move(path)), file_(path_, std::ios::binary) {
  // With the widest elements first, every tensor is aligned for a reader that maps the file.
  std::ranges::sort(parts, [](const WrittenPart& a, const WrittenPart& b) {
    return std::tie(b.element_bytes, a.name) < std::tie(a.element_bytes, b.name);
  });
  std::string header = fmt::format(R"({{"__metadata__":{{"format":"{}"}})", format);
  int64_t end = 0;
  for (const WrittenPart& part : parts) {
    const int64_t start = std::exchange(end, end + part.bytes());
    starts_.emplace(part.name, start);
    header += fmt::format(R"(,{}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                          quoted_name(part.name), part.dtype, fmt::join(part.shape, ","), start, end);
  }
  header += '}';
  const int64_t length = round_up(std::ssize(header), 8);
  header.resize(length, ' ');
  write_at(0, std::as_bytes(std::span(&length, 1)));
  write_at(sizeof length, std::as_bytes(std::span(header)));
  data_start_ = int64_t{sizeof length} + length;
}

void Shard::write(const std::string& part, int64_t offset, std::span<const std::byte> bytes) {
  write_at(data_start_ + starts_.at(part) + offset, bytes);
}

void Shard::write_at(int64_t position, std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mutex_);
  file_.seekp(position).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  if (!file_) fail_with_errno("cannot write " + path_.string());
}

void Shard::finish() {
  file_.close();
  if (!file_) fail_with_errno("cannot write " + path_.string());
  OutputFile(path_).publish(path_);
}

std::string quoted_name(const std::string& name) {
  return Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace assay::quantized
