#include "text/chat/jinja/text.hpp"

#include <algorithm>
#include <cstring>

#include "text/chat/jinja/budget.hpp"

namespace assay::jinja {

struct Text::Buffer {
  Reservation reservation;
  std::unique_ptr<char[]> data;  // `capacity` bytes, then the origin of each.
  size_t capacity = 0;
  size_t used = 0;
  bool ascii = true;
};

Text::Text(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  move_to_new_buffer(bytes.size());
  append(bytes, origin);
}

char* Text::bytes() const { return buffer_->data.get() + begin_; }
char* Text::origins() const { return bytes() + buffer_->capacity; }

bool Text::known_ascii() const { return empty() || buffer_->ascii; }

std::string_view Text::read() const {
  spend_on_bytes(size_);
  return empty() ? std::string_view("") : std::string_view(bytes(), size_);
}

Origin Text::origin_at(size_t offset) const { return static_cast<Origin>(origins()[offset]); }

std::vector<ByteRange> Text::conversation_ranges() const {
  std::vector<ByteRange> ranges;
  for (size_t i = 0; i < size_; ++i) {
    if (origin_at(i) != Origin::conversation) continue;
    if (ranges.empty() || ranges.back().end != i) ranges.push_back({i, i});
    ++ranges.back().end;
  }
  return ranges;
}

Text Text::slice(size_t begin, size_t end) const {
  if (begin >= end) return {};
  Text part = *this;
  part.begin_ += begin;
  part.size_ = end - begin;
  return part;
}

Text Text::repeated(size_t count) const {
  if (empty() || count == 0) return {};
  // A size beyond any budget stands for one that would overflow.
  constexpr size_t kHugeBytes = size_t{1} << 60;
  const size_t total = count > kHugeBytes / size_ ? kHugeBytes : count * size_;
  Text result = *this;
  result.move_to_new_buffer(total);
  while (result.size_ < total) result.append(result.slice(0, std::min(result.size_, total - result.size_)));
  return result;
}

void Text::move_to_new_buffer(size_t capacity) {
  auto buffer = std::make_shared<Buffer>();
  buffer->reservation.add(sizeof(Buffer) + 2 * capacity);
  spend_on_bytes(sizeof(Buffer) + size_);
  buffer->data.reset(new char[2 * capacity]);
  buffer->capacity = capacity;
  buffer->used = size_;
  buffer->ascii = known_ascii();
  if (!empty()) {
    std::memcpy(buffer->data.get(), bytes(), size_);
    std::memcpy(buffer->data.get() + capacity, origins(), size_);
  }
  buffer_ = std::move(buffer);
  begin_ = 0;
}

size_t Text::extend(size_t count) {
  const size_t size = size_ + count;
  if (!buffer_ || begin_ + size_ != buffer_->used || begin_ + size > buffer_->capacity) {
    move_to_new_buffer(size + size_ / 2 + 32);
  }
  spend_on_bytes(count);
  buffer_->used += count;
  size_ = size;
  return size - count;
}

Text& Text::append(const Text& other) {
  if (other.empty()) return *this;
  if (empty()) return *this = other;
  const size_t count = other.size_;  // `other` may be this very text.
  const size_t offset = extend(count);
  std::memcpy(bytes() + offset, other.bytes(), count);
  std::memcpy(origins() + offset, other.origins(), count);
  buffer_->ascii &= other.known_ascii();
  return *this;
}

Text& Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return *this;
  const size_t offset = extend(bytes.size());
  std::memcpy(this->bytes() + offset, bytes.data(), bytes.size());
  std::memset(origins() + offset, static_cast<char>(origin), bytes.size());
  buffer_->ascii &= std::all_of(bytes.begin(), bytes.end(), [](char byte) { return (byte & 0x80) == 0; });
  return *this;
}

}  // namespace assay::jinja
