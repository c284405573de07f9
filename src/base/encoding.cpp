#include "base/encoding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/small_floats.hpp"

namespace assay {
namespace {

int bits_of(ScaleType type) {
  constexpr std::array kBits = {0, 32, 16, 16, 8, 8, 4, 6, 6, 8};
  return kBits[static_cast<size_t>(type)];
}

float value_of(CodeKind kind, uint8_t code) {
  if (kind == CodeKind::integer) return code;
  if (kind == CodeKind::iq4) return kIq4Values[code];
  return kind == CodeKind::e2m1 ? kE2m1Values[code] : e4m3_to_float(code);
}

}  // namespace

int64_t Encoding::groups(int64_t columns) const { return group == kWholeRow ? 1 : divide_up(columns, group); }

int64_t Encoding::spans(int64_t columns) const {
  if (outer == ScaleType::none) return 0;
  return span == kWholeRow ? 1 : divide_up(columns, span);
}

int64_t Encoding::row_bytes(int64_t columns) const {
  const int64_t fields = offset == OffsetKind::added ? 2 : 1;
  const int64_t group_bits = fields * bits_of(scale) + (offset == OffsetKind::zero_point ? bits : 0);
  return divide_up(columns * bits + groups(columns) * group_bits + spans(columns) * fields * bits_of(outer),
                   8);
}

void CodedRows::resize(const Encoding& encoding, int64_t row_count, int64_t row_length) {
  rows = row_count;
  columns = row_length;
  codes.resize(rows * columns);
  scales.resize(rows * encoding.groups(columns));
  offsets.resize(encoding.offset == OffsetKind::none ? 0 : scales.size());
  outer_scales.resize(rows * encoding.spans(columns));
  outer_offsets.resize(encoding.offset == OffsetKind::added ? outer_scales.size() : 0);
}

void CodedRows::place(const CodedRows& part, int64_t first_row) {
  const auto copy = [&](auto field) {
    std::ranges::copy(part.*field, (this->*field).begin() + std::ssize(this->*field) / rows * first_row);
  };
  copy(&CodedRows::codes);
  copy(&CodedRows::scales);
  copy(&CodedRows::offsets);
  copy(&CodedRows::outer_scales);
  copy(&CodedRows::outer_offsets);
}

void decode_row(const Encoding& encoding, const CodedRows& coded, int64_t row, float* out) {
  const int64_t columns = coded.columns;
  const int64_t length = encoding.group_length(columns);
  const uint8_t* const codes = coded.codes.data() + row * columns;
  int64_t group = row * encoding.groups(columns);
  for (int64_t first = 0; first < columns; first += length, ++group) {
    const int64_t span = row * encoding.spans(columns) + first / encoding.span_length(columns);
    const float outer = coded.outer_scales.empty() ? 1 : coded.outer_scales[span];
    const float step = encoding.outer_divides ? coded.scales[group] / outer : coded.scales[group] * outer;
    const int64_t end = std::min(first + length, columns);
    if (encoding.offset == OffsetKind::added) {
      const float offset =
          coded.offsets[group] * (coded.outer_offsets.empty() ? 1 : coded.outer_offsets[span]);
      for (int64_t i = first; i < end; ++i)
        out[i] = std::fma(step, value_of(encoding.kind, codes[i]), offset);
    } else {
      const float zero = coded.offsets.empty() ? static_cast<float>(encoding.zero) : coded.offsets[group];
      for (int64_t i = first; i < end; ++i) out[i] = step * (value_of(encoding.kind, codes[i]) - zero);
    }
  }
}

}  // namespace assay
