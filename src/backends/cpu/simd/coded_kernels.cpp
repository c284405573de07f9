#include <algorithm>
#include <type_traits>

#include "backends/cpu/simd/codes.hpp"
#include "backends/cpu/simd/instructions.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

constexpr int kMaxColumns = kMaxPanelsBeside * kPanelWidth;

// The exact sums of products of kQuads quads. The bytes of weights(q) are unsigned and at most kLargest.
template <int kLargest, int kQuads, bool kHasDot, typename Weights, typename Inputs>
HWY_INLINE Ints dot(Weights weights, Inputs inputs) {
  Ints sum = hn::Zero(Integers());
  if constexpr (kHasDot) {
#if ASSAY_HAS_INT8_DOT
    ASSAY_UNROLL
    for (int q = 0; q < kQuads; ++q) sum = dot_int8(weights(q), inputs(q), sum);
#endif
  } else {
#if HWY_ARCH_X86
    // As many quads as cannot overflow are added as 16-bit lanes.
    constexpr int kRun = std::min<int>(std::bit_floor(unsigned{INT16_MAX / (2 * 127 * kLargest)}), kQuads);
    ASSAY_UNROLL
    for (int first = 0; first < kQuads; first += kRun) {
      Shorts run = multiply_byte_pairs(weights(first), inputs(first));
      ASSAY_UNROLL
      for (int q = first + 1; q < first + kRun; ++q) run = run + multiply_byte_pairs(weights(q), inputs(q));
      sum = sum + add_short_pairs(run);
    }
#else
    ASSAY_UNROLL
    for (int q = 0; q < kQuads; ++q) sum = multiply_add_int8(weights(q), inputs(q), sum);
#endif
  }
  return sum;
}

// One block of each panel against one block of each row.
template <typename Codes, bool kHalfBlocks, bool kHasDot>
struct BlockProduct {
  static constexpr int kUnits = kHalfBlocks ? 2 : 1;
  static constexpr int kQuads = kBlockQuads / kUnits;
  // Only x86's dot product takes whole unsigned bytes. Elsewhere they go as two nibbles.
  static constexpr bool kByNibble = Codes::kLargest > 127 && !(HWY_ARCH_X86 && kHasDot);
  static constexpr int kLargest = kByNibble ? 15 : Codes::kLargest;
  // Vectors of weights that stay in registers while the rows pass by.
  static constexpr int kHeld = HWY_TARGET == HWY_AVX2 ? 1 : 2;

  static HWY_INLINE Ints input(const Q8Block& row, int quad) {
    return splat_bits(std::bit_cast<std::array<uint32_t, kBlockQuads>>(row.codes)[quad]);
  }
  static HWY_INLINE Ints low(Ints bytes) {
    return kByNibble ? hn::And(bytes, splat_bits(0x0F0F0F0F)) : bytes;
  }
  static HWY_INLINE Ints high(Ints bytes) { return low(shifted(bytes, -4)); }

  static HWY_INLINE Vector add_unit(Vector total, Ints products, const Q8Block& row, int unit,
                                    const GroupScales& scales, int at) {
    at += unit * kPanelWidth;
    total = hn::MulAdd(to_floats(products), load(scales.steps + at) * splat(row.scale), total);
    return hn::MulAdd(load(scales.offsets + at), splat(kHalfBlocks ? row.half_sums[unit] : row.sum), total);
  }

  // A lone row stays in registers while the weights pass by.
  static HWY_INLINE void lone_row(const Q8Block& stored_row, const std::byte* block,
                                  const GroupScales& scales, int group_at, float* totals) {
    const Q8Block& row = stored_row;
    Vector results[kPanelVectors];
    ASSAY_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      results[v] = load(totals + v * kLanes);
      ASSAY_UNROLL
      for (int unit = 0; unit < kUnits; ++unit) {
        const auto codes = [&](int q) ASSAY_INLINE {
          return Codes::quad(block + 4 * v * kLanes, unit * kQuads + q);
        };
        const auto inputs = [&](int q) ASSAY_INLINE { return input(row, unit * kQuads + q); };
        Ints products =
            dot<kLargest, kQuads, kHasDot>([&](int q) ASSAY_INLINE { return low(codes(q)); }, inputs);
        if constexpr (kByNibble) {
          products = products + hn::ShiftLeft<4>(dot<kLargest, kQuads, kHasDot>(
                                    [&](int q) ASSAY_INLINE { return high(codes(q)); }, inputs));
        }
        results[v] = add_unit(results[v], products, row, unit, scales, group_at + v * kLanes);
      }
    }
    ASSAY_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) store(results[v], totals + v * kLanes);
  }

  // Calls visit(row, v, unit, products) for a part of the codes, which are unpacked once for all rows.
  template <typename Part, typename Visit>
  static HWY_INLINE void pass(const Q8Block* rows, int row_count, const std::byte* block, Part part,
                              Visit visit) {
    Ints held[kHeld][kBlockQuads];
    ASSAY_UNROLL
    for (int i = 0; i < kHeld * kBlockQuads; ++i) {
      held[i / kBlockQuads][i % kBlockQuads] =
          part(Codes::quad(block + 4 * (i / kBlockQuads) * kLanes, i % kBlockQuads));
    }
    for (int64_t r = 0; r < row_count; ++r) {
      Ints products[kHeld][kUnits];
      ASSAY_UNROLL
      for (int i = 0; i < kHeld * kUnits; ++i) {
        const int first = i % kUnits * kQuads;
        products[i / kUnits][i % kUnits] =
            dot<kLargest, kQuads, kHasDot>([&](int q) ASSAY_INLINE { return held[i / kUnits][first + q]; },
                                           [&](int q) ASSAY_INLINE { return input(rows[r], first + q); });
      }
      ASSAY_UNROLL
      for (int v = 0; v < kHeld; ++v) visit(r, v, products[v]);
    }
  }

  static HWY_INLINE void many_rows(const Q8Block* HWY_RESTRICT rows, int row_count, const std::byte* block,
                                   const GroupScales& HWY_RESTRICT scales, int group_at,
                                   float* HWY_RESTRICT totals) {
    for (int lane = 0; lane < kPanelWidth; lane += kHeld * kLanes) {
      Ints upper[kMaxInt8TileRows][kHeld][kUnits];
      if constexpr (kByNibble) {
        pass(
            rows, row_count, block + 4 * lane, [](Ints bytes) ASSAY_INLINE { return high(bytes); },
            [&](int64_t r, int v, const Ints* products) ASSAY_INLINE {
              ASSAY_UNROLL
              for (int unit = 0; unit < kUnits; ++unit) upper[r][v][unit] = hn::ShiftLeft<4>(products[unit]);
            });
      }
      pass(
          rows, row_count, block + 4 * lane, [](Ints bytes) ASSAY_INLINE { return low(bytes); },
          [&](int64_t r, int v, const Ints* products) ASSAY_INLINE {
            float* const place = totals + r * kMaxColumns + lane + v * kLanes;
            Vector total = load(place);
            ASSAY_UNROLL
            for (int unit = 0; unit < kUnits; ++unit) {
              total = add_unit(total, kByNibble ? products[unit] + upper[r][v][unit] : products[unit],
                               rows[r], unit, scales, group_at + lane + v * kLanes);
            }
            store(total, place);
          });
    }
  }
};

// Turns a segment's scales into the step and the offset of the codes' unsigned integers.
HWY_NOINLINE void read_integer_scales(const CodedLayout& layout, const std::byte* panel,
                                      const CodedLayout::Segment& segment, float unit, float zero_code,
                                      GroupScales& scales) {
  const bool is_added = layout.encoding->offset == OffsetKind::added;
  read_scales(layout, panel, segment, 0, segment.groups, [&](int i, Vector step, Vector offset) ASSAY_INLINE {
    step = step * splat(unit);
    store(step, scales.steps + i);
    store(is_added ? offset : step * (splat(-zero_code) - offset), scales.offsets + i);
  });
}

template <typename Codes, bool kHalfBlocks, bool kHasDot, bool kLoneRow>
HWY_NOINLINE void multiply_codes(const CodedProduct& given) {
  using Product = BlockProduct<Codes, kHalfBlocks, kHasDot>;
  constexpr int kBlockBytes = Codes::kBits * 4 * kPanelWidth;
  constexpr int kPrefetches = kBlockBytes / kCacheLine + 1;  // The one more covers the scales.
  const CodedProduct product = given;
  const CodedLayout& layout = *product.layout;
  const int group_blocks = layout.group_blocks;
  const int64_t prefetch_step =
      divide_up(layout.segment_bytes / layout.segment_blocks * product.prefetch.step, kCacheLine);

  alignas(kCacheLine) float totals[(kLoneRow ? 1 : kMaxInt8TileRows) * kMaxColumns];
  std::fill_n(totals, (kLoneRow ? 1 : product.row_count) * kMaxColumns, 0.0F);
  GroupScales scales[kMaxPanelsBeside];
  const Q8Block* rows = product.rows;
  const std::byte* ahead = product.panels + product.prefetch.offset;

  for (int64_t index = 0; index < layout.segments; ++index) {
    const CodedLayout::Segment segment = layout.segment(index);
    for (int panel = 0; panel < product.panel_count; ++panel) {
      read_integer_scales(layout, product.panels + panel * product.panel_stride, segment, Codes::kUnit,
                          Codes::kZero, scales[panel]);
    }
    const std::byte* block = product.panels + segment.codes;
    for (int done = 0, group_at = 0, left_in_group = group_blocks; done < segment.blocks; ++done) {
      for (int64_t panel = 0, at = 0; panel < product.panel_count; ++panel, at += product.panel_stride) {
        ASSAY_UNROLL
        for (int line = 0; line < kPrefetches; ++line) {
          if (kLoneRow || line * kCacheLine < prefetch_step)
            __builtin_prefetch(ahead + at + line * kCacheLine);
        }
        if constexpr (kLoneRow) {
          Product::lone_row(*rows, block + at, scales[panel], group_at, totals + panel * kPanelWidth);
        } else {
          Product::many_rows(rows, product.row_count, block + at, scales[panel], group_at,
                             totals + panel * kPanelWidth);
        }
      }
      rows += product.row_count;
      block += kBlockBytes;
      ahead += prefetch_step;
      if (--left_in_group > 0) continue;
      left_in_group = group_blocks;
      group_at += Product::kUnits * kPanelWidth;
    }
  }
  for (int64_t r = 0; r < product.row_count; ++r) {
    for (int i = 0; i < product.panel_count * kPanelWidth; i += kLanes) {
      store(load(totals + r * kMaxColumns + i), product.out + r * product.out_stride + i);
    }
  }
}

template <bool kHasDot>
void multiply(const CodedProduct& product) {
  with_codes(*product.layout->encoding, [&]<typename Codes>(Codes /*kind*/) ASSAY_INLINE {
    const bool is_lone = product.row_count == 1;
    if (product.layout->half_blocks) {
      (is_lone ? multiply_codes<Codes, true, kHasDot, true>
               : multiply_codes<Codes, true, kHasDot, false>)(product);
    } else {
      (is_lone ? multiply_codes<Codes, false, kHasDot, true>
               : multiply_codes<Codes, false, kHasDot, false>)(product);
    }
  });
}

HWY_NOINLINE void read_exact_scales(const CodedLayout& layout, const std::byte* panel,
                                    const CodedLayout::Segment& segment, int first, int end,
                                    GroupScales& scales) {
  read_scales(layout, panel, segment, first, end, [&](int i, Vector step, Vector offset) ASSAY_INLINE {
    store(step, scales.steps + i);
    store(offset, scales.offsets + i);
  });
}

// `weight(codes, step, offset)` takes a code in each lane's lowest byte, with others above it.
template <typename Codes, typename Weight>
HWY_INLINE void decode_blocks(const CodedPiece& piece, float* out, Weight weight) {
  const CodedLayout& layout = *piece.layout;
  const auto group_of = [&](int block, int quad) ASSAY_INLINE {
    return layout.half_blocks ? 2 * block + 2 * quad / kBlockQuads : block / layout.group_blocks;
  };
  GroupScales scales;
  int64_t index = piece.first_block / layout.segment_blocks;
  auto first = static_cast<int>(piece.first_block % layout.segment_blocks);
  for (int64_t left = piece.blocks; left > 0; ++index, first = 0) {
    const CodedLayout::Segment segment = layout.segment(index);
    const auto end = static_cast<int>(std::min<int64_t>(segment.blocks, first + left));
    left -= end - first;
    read_exact_scales(layout, piece.panel, segment, group_of(first, 0),
                      group_of(end - 1, kBlockQuads - 1) + 1, scales);
    for (int b = first; b < end; ++b, out += kQ8Block * kPanelWidth) {
      const std::byte* const block = piece.panel + segment.codes + b * layout.block_bytes;
      for (int64_t at = 0; at < layout.block_bytes; at += kCacheLine)
        __builtin_prefetch(block + piece.prefetch_offset + at);
      const std::array groups = {group_of(b, 0), group_of(b, kBlockQuads - 1)};
      for (int lane = 0; lane < kPanelWidth; lane += kLanes) {
        ASSAY_UNROLL
        for (int q = 0; q < kBlockQuads; ++q) {
          const int at = groups[2 * q / kBlockQuads] * kPanelWidth + lane;
          const Vector step = load(scales.steps + at);
          const Vector offset = load(scales.offsets + at);
          const Ints codes = Codes::quad(block + 4 * lane, q);
          ASSAY_UNROLL
          for (int i = 0; i < 4; ++i)
            store(weight(shifted(codes, -8 * i), step, offset), out + (4 * q + i) * kPanelWidth + lane);
        }
      }
    }
  }
}

void decode(const CodedPiece& piece, float* out) {
  const Encoding& encoding = *piece.layout->encoding;
  if (encoding.kind == CodeKind::e4m3) {
    return decode_blocks<IntegerCodes<8>>(piece, out,
                                          [](Ints codes, Vector step, Vector /*offset*/)
                                              ASSAY_INLINE { return step * e4m3_values(codes); });
  }
  with_codes(encoding, [&]<typename Codes>(Codes /*kind*/) ASSAY_INLINE {
    const auto value = [](Ints codes) ASSAY_INLINE {
      const Vector whole = to_floats(hn::And(codes, splat_bits(0xFF)));
      return Codes::kZero == 0 ? whole : (whole - splat(Codes::kZero)) * splat(Codes::kUnit);
    };
    if (encoding.offset == OffsetKind::added) {
      decode_blocks<Codes>(piece, out, [&](Ints codes, Vector step, Vector offset) ASSAY_INLINE {
        return hn::MulAdd(step, value(codes), offset);
      });
    } else {
      decode_blocks<Codes>(piece, out, [&](Ints codes, Vector step, Vector offset) ASSAY_INLINE {
        return step * (value(codes) - offset);
      });
    }
  });
}

}  // namespace

const CodedKernels kCodedKernels = {
    .multiply = multiply<false>,
#if ASSAY_HAS_INT8_DOT
    .multiply_with_dot = multiply<true>,
#endif
    .decode = decode,
};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
