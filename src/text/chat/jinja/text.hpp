#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "text/byte_range.hpp"

namespace assay::jinja {

enum class Origin : char { trusted, conversation };

// A UTF-8 string that knows where each of its bytes came from.
//
// Copies and slices share one buffer. Written bytes never change or move, and a text that ends where its
// buffer does grows in place, so `ns.out = ns.out + piece` in a loop takes linear time. A text made from a
// string_view has no room to grow, which lets threads share it.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::trusted);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // True only if each byte is a character; some ASCII texts answer false.
  bool known_ascii() const;

  // The bytes, for the price in steps of scanning them once.
  std::string_view read() const;
  bool equals(std::string_view other) const { return size_ == other.size() && read() == other; }

  Origin origin_at(size_t offset) const;
  // Sorted, and merged where they touch.
  std::vector<ByteRange> conversation_ranges() const;

  Text slice(size_t begin, size_t end) const;
  Text from(size_t begin) const { return slice(begin, size_); }
  Text repeated(size_t count) const;

  Text& append(const Text& other);
  Text& append(std::string_view bytes, Origin origin = Origin::trusted);

 private:
  struct Buffer;

  char* bytes() const;
  char* origins() const;
  void move_to_new_buffer(size_t capacity);
  // Adds `count` bytes for the caller to fill, and returns the offset of the first.
  size_t extend(size_t count);

  std::shared_ptr<Buffer> buffer_;
  size_t begin_ = 0;
  size_t size_ = 0;
};

}  // namespace assay::jinja
