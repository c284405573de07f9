#pragma once

// Reads the codes and the scales of a quantized panel, as coded_panels.hpp lays them out.

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/vector.hpp"
#include "base/small_floats.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {

HWY_INLINE Ints splat_bits(uint32_t bits) { return hn::Set(Integers(), static_cast<int32_t>(bits)); }

// Moves bits up, or down if `distance` is negative.
HWY_INLINE Ints shifted(Ints words, int distance) {
  if (distance == 0) return words;
  const auto bits = hn::BitCast(Words(), words);
  return hn::BitCast(Integers(),
                     distance > 0 ? hn::ShiftLeftSame(bits, distance) : hn::ShiftRightSame(bits, -distance));
}

// A kind of code. quad(block, q) gives four unsigned bytes u in each lane, none above kLargest, and a code
// stands for kUnit * (u - kZero).
template <int kCodeBits>
struct IntegerCodes {
  static constexpr int kBits = kCodeBits;
  static constexpr int kLargest = (1 << kBits) - 1;
  static constexpr float kUnit = 1;
  static constexpr float kZero = 0;

  // `block` points at the vector's first lane.
  static HWY_INLINE Ints quad(const std::byte* block, int q) {
    const auto field = [&](Plane plane) ASSAY_INLINE {
      const Ints word =
          hn::LoadU(Integers(), reinterpret_cast<const int32_t*>(block) + plane.word(q) * kPanelWidth);
      return hn::And(shifted(word, plane.first_bit - plane.shift(q)),
                     splat_bits(plane.mask() << plane.first_bit));
    };
    if constexpr (Plane::high(kBits).bits == 0) {
      return field(Plane::low(kBits));
    } else {
      return hn::Or(field(Plane::low(kBits)), field(Plane::high(kBits)));
    }
  }
};

template <const auto& kValues, int kPerUnit, int kShift>
struct TableCodes {
  static constexpr int kBits = 4;
  static constexpr std::array<uint8_t, 16> kTable = [] {
    std::array<uint8_t, 16> table{};
    for (size_t i = 0; i < table.size(); ++i) table[i] = static_cast<uint8_t>(kValues[i] * kPerUnit + kShift);
    return table;
  }();
  static constexpr int kLargest = std::ranges::max(kTable);
  static constexpr float kUnit = 1.0F / kPerUnit;
  static constexpr float kZero = kShift;

  static HWY_INLINE Ints quad(const std::byte* block, int q) {
    const hn::Repartition<uint8_t, Floats> bytes;
    const auto codes = hn::BitCast(bytes, IntegerCodes<4>::quad(block, q));
    return hn::BitCast(Integers(), hn::TableLookupBytes(hn::LoadDup128(bytes, kTable.data()), codes));
  }
};
using E2m1Codes = TableCodes<kE2m1Values, 2, 12>;
using Iq4Codes = TableCodes<kIq4Values, 1, 128>;

// Calls visit(Codes()) for the encoding's kind of code. E4M3 counts as bytes.
template <typename Visit>
HWY_INLINE void with_codes(const Encoding& encoding, Visit visit) {
  if (encoding.kind == CodeKind::e2m1) return visit(E2m1Codes());
  if (encoding.kind == CodeKind::iq4) return visit(Iq4Codes());
  if (encoding.bits == 2) return visit(IntegerCodes<2>());
  if (encoding.bits == 3) return visit(IntegerCodes<3>());
  if (encoding.bits == 4) return visit(IntegerCodes<4>());
  if (encoding.bits == 5) return visit(IntegerCodes<5>());
  if (encoding.bits == 6) return visit(IntegerCodes<6>());
  visit(IntegerCodes<8>());
}

// From each lane's lowest byte, which is not a NaN.
HWY_INLINE Vector e4m3_values(Ints codes) {
  const Ints magnitude = hn::And(hn::ShiftLeft<20>(codes), splat_bits(0x7FU << 20));
  const Vector if_normal = hn::BitCast(Floats(), magnitude + splat_bits(120U << 23));
  // A subnormal code was given a leading one that it lacks. Taking it away is the lesser of these.
  const Vector value = hn::Min(if_normal, hn::MulAdd(if_normal, splat(2), splat(-0x1p-6F)));
  return hn::CopySignToAbs(value, hn::BitCast(Floats(), hn::ShiftLeft<24>(codes)));
}

// Calls visit(read), where read(field, i) gives the numbers of a field of this type from the i-th on.
template <typename Visit>
HWY_INLINE void with_numbers(ScaleType type, Visit visit) {
  using Field = const std::byte*;
  switch (type) {
    case ScaleType::f16:
      return visit([](Field field, int i) ASSAY_INLINE { return load_f16(field + 2 * i); });
    case ScaleType::bf16:
      return visit([](Field field, int i) ASSAY_INLINE {
        return hn::BitCast(Floats(), hn::ShiftLeft<16>(load_widened<uint16_t>(field + 2 * i)));
      });
    case ScaleType::f32:
      return visit([](Field field, int i)
                       ASSAY_INLINE { return load(reinterpret_cast<const float*>(field) + i); });
    case ScaleType::e4m3:
      return visit([](Field field, int i)
                       ASSAY_INLINE { return e4m3_values(load_widened<uint8_t>(field + i)); });
    case ScaleType::e8m0:
      return visit([](Field field, int i) ASSAY_INLINE {
        return hn::BitCast(
            Floats(), hn::Max(hn::ShiftLeft<23>(load_widened<uint8_t>(field + i)), splat_bits(1U << 22)));
      });
    default:
      return visit([](Field field, int i)
                       ASSAY_INLINE { return to_floats(load_widened<int8_t>(field + i)); });
  }
}

// The groups of one segment, [group][lane], such that a weight is step * value + offset, or else
// step * (value - offset) where the encoding has no added offset.
struct alignas(kCacheLine) GroupScales {
  float steps[kMaxSegmentGroups * kPanelWidth];
  float offsets[kMaxSegmentGroups * kPanelWidth];
};

// Calls keep(i, step, offset) for each vector of the groups [first, end), with i its place in GroupScales.
template <typename Keep>
HWY_INLINE void read_scales(const CodedLayout& layout, const std::byte* panel,
                            const CodedLayout::Segment& segment, int first, int end, Keep keep) {
  const Encoding& encoding = *layout.encoding;
  const std::byte* const scales = panel + segment.scales;
  const std::byte* const offsets = panel + segment.offsets;
  const bool is_added = encoding.offset == OffsetKind::added;
  Vector outer[kPanelVectors];
  Vector outer_offset[kPanelVectors];
  ASSAY_UNROLL
  for (int v = 0; v < kPanelVectors; ++v) {
    const auto read_outer = [&](const std::byte* field) ASSAY_INLINE {
      if (encoding.outer == ScaleType::none) return splat(1);
      return encoding.outer == ScaleType::f16 ? load_f16(field + 2 * v * kLanes)
                                              : load(reinterpret_cast<const float*>(field) + v * kLanes);
    };
    outer[v] = read_outer(panel + segment.outer);
    outer_offset[v] = is_added ? read_outer(panel + segment.outer + layout.outer_scale_bytes) : zero();
  }
  const auto for_each = [&](auto body) ASSAY_INLINE {
    for (int at = first * kPanelWidth; at < end * kPanelWidth; at += kPanelWidth) {
      ASSAY_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) body(at + v * kLanes, v);
    }
  };

  if (is_added && encoding.scale == ScaleType::u4) {
    return for_each([&](int i, int v) ASSAY_INLINE {
      const Ints both = load_widened<uint8_t>(scales + i);
      keep(i, to_floats(hn::And(both, splat_bits(15))) * outer[v],
           to_floats(shifted(both, -4)) * outer_offset[v]);
    });
  }
  const Vector fixed_zero = splat(static_cast<float>(encoding.zero));
  with_numbers(encoding.scale, [&](auto read) ASSAY_INLINE {
    if (is_added) {
      for_each([&](int i, int v)
                   ASSAY_INLINE { keep(i, read(scales, i) * outer[v], read(offsets, i) * outer_offset[v]); });
    } else if (encoding.offset == OffsetKind::zero_point) {
      for_each([&](int i, int v) ASSAY_INLINE {
        keep(i, read(scales, i) * outer[v], to_floats(load_widened<uint8_t>(offsets + i)));
      });
    } else if (encoding.outer_divides) {
      for_each([&](int i, int v) ASSAY_INLINE { keep(i, read(scales, i) / outer[v], fixed_zero); });
    } else {
      for_each([&](int i, int v) ASSAY_INLINE { keep(i, read(scales, i) * outer[v], fixed_zero); });
    }
  });
}

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
