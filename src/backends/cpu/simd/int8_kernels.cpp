#include <algorithm>
#include <bit>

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

// The kinds of weight that have kernels of their own.
template <typename CodesOfKind, bool kIsHalved, bool kHasFixedZero>
struct Kind {
  using Codes = CodesOfKind;
  static constexpr int kUnits = kIsHalved ? 2 : 1;  // Of a block, each with its own sum.
  static constexpr bool kFixedZero = kHasFixedZero;
};

// A block of one row, in every lane.
template <typename Kind>
struct SpreadBlock {
  Ints quads[kBlockQuads];
  Vector scale;
  Vector corrections[Kind::kUnits];

  // `zero` is that of the codes' unsigned integers.
  HWY_INLINE void spread(const Q8Block& block, Vector zero_code) {
    const auto words = std::bit_cast<std::array<uint32_t, kBlockQuads>>(block.codes);
    ASSAY_UNROLL
    for (int q = 0; q < kBlockQuads; ++q) quads[q] = splat_bits(words[q]);
    scale = splat(block.scale) * splat(Kind::Codes::kUnit);
    ASSAY_UNROLL
    for (int unit = 0; unit < Kind::kUnits; ++unit) {
      corrections[unit] = splat(Kind::kUnits == 1 ? block.sum : block.half_sums[unit]) *
                          (Kind::kFixedZero ? zero_code : scale);
    }
  }

  // `steps` points into a GroupScales, at the lanes of the block's first group.
  HWY_INLINE Vector add_to(Vector total, const Ints* products, const float* steps) const {
    ASSAY_UNROLL
    for (int unit = 0; unit < Kind::kUnits; ++unit, steps += kPanelWidth) {
      const Vector sum = to_floats(products[unit]);
      total = hn::MulAdd(Kind::kFixedZero ? sum - corrections[unit] : sum, load(steps) * scale, total);
      if (!Kind::kFixedZero) total = hn::MulAdd(load(steps + GroupScales::kFloats), corrections[unit], total);
    }
    return total;
  }
};

// One block of a panel against one block of each row.
template <typename Kind, bool kHasDot>
struct BlockProduct {
  using Codes = Kind::Codes;
  using Spread = SpreadBlock<Kind>;
  static constexpr int kUnits = Kind::kUnits;
  static constexpr int kQuads = kBlockQuads / kUnits;
  // Only x86's dot product takes whole unsigned bytes. Elsewhere they go as two nibbles.
  static constexpr bool kByNibble = Codes::kLargest > 127 && !(HWY_ARCH_X86 && kHasDot);
  static constexpr int kLargest = kByNibble ? 15 : Codes::kLargest;
  // Vectors of weights that stay in registers while the rows pass by.
  static constexpr int kHeld = HWY_TARGET == HWY_AVX2 ? 1 : 2;

  static HWY_INLINE Ints low(Ints bytes) {
    return kByNibble ? hn::And(bytes, splat_bits(0x0F0F0F0F)) : bytes;
  }
  static HWY_INLINE Ints high(Ints bytes) { return low(shifted(bytes, -4)); }

  template <typename Weights>
  static HWY_INLINE Ints unit_product(const Spread& row, int unit, Weights weights) {
    return dot<kLargest, kQuads, kHasDot>([&](int q) ASSAY_INLINE { return weights(unit * kQuads + q); },
                                          [&](int q) ASSAY_INLINE { return row.quads[unit * kQuads + q]; });
  }

  // A lone row stays in registers while the weights pass by.
  static HWY_INLINE void lone_row(const Spread& row, const std::byte* block, const float* steps,
                                  float* totals) {
    ASSAY_UNROLL
    for (int lane = 0; lane < kPanelWidth; lane += kLanes) {
      Ints products[kUnits];
      ASSAY_UNROLL
      for (int unit = 0; unit < kUnits; ++unit) {
        products[unit] = unit_product(
            row, unit, [&](int q) ASSAY_INLINE { return low(Codes::quad(block + 4 * lane, q)); });
        if (!kByNibble) continue;
        const Ints upper = unit_product(
            row, unit, [&](int q) ASSAY_INLINE { return high(Codes::quad(block + 4 * lane, q)); });
        products[unit] = products[unit] + hn::ShiftLeft<4>(upper);
      }
      store(row.add_to(load(totals + lane), products, steps + lane), totals + lane);
    }
  }

  // Calls visit(r, row, v, products) for a part of the codes, which are unpacked once for all rows.
  template <typename Rows, typename Part, typename Visit>
  static HWY_INLINE void pass(const Rows& rows, const std::byte* block, Part part, Visit visit) {
    Ints held[kHeld][kBlockQuads];
    ASSAY_UNROLL
    for (int i = 0; i < kHeld * kBlockQuads; ++i) {
      held[i / kBlockQuads][i % kBlockQuads] =
          part(Codes::quad(block + 4 * (i / kBlockQuads) * kLanes, i % kBlockQuads));
    }
    for (int64_t r = 0; r < rows.count; ++r) {
      const Spread& row = rows[r];
      Ints products[kHeld][kUnits];
      ASSAY_UNROLL
      for (int i = 0; i < kHeld * kUnits; ++i) {
        products[i / kUnits][i % kUnits] =
            unit_product(row, i % kUnits, [&](int q) ASSAY_INLINE { return held[i / kUnits][q]; });
      }
      ASSAY_UNROLL
      for (int v = 0; v < kHeld; ++v) visit(r, row, v, products[v]);
    }
  }

  template <typename Rows>
  static HWY_INLINE void many_rows(const Rows& rows, const std::byte* block, const float* HWY_RESTRICT steps,
                                   float* HWY_RESTRICT totals) {
    for (int lane = 0; lane < kPanelWidth; lane += kHeld * kLanes) {
      Ints upper[kMaxInt8TileRows][kHeld][kUnits];
      if constexpr (kByNibble) {
        pass(
            rows, block + 4 * lane, [](Ints bytes) ASSAY_INLINE { return high(bytes); },
            [&](int64_t r, const Spread& /*row*/, int v, const Ints* products) ASSAY_INLINE {
              ASSAY_UNROLL
              for (int unit = 0; unit < kUnits; ++unit) upper[r][v][unit] = hn::ShiftLeft<4>(products[unit]);
            });
      }
      pass(
          rows, block + 4 * lane, [](Ints bytes) ASSAY_INLINE { return low(bytes); },
          [&](int64_t r, const Spread& row, int v, Ints* products) ASSAY_INLINE {
            ASSAY_UNROLL
            for (int unit = 0; unit < kUnits && kByNibble; ++unit)
              products[unit] = products[unit] + upper[r][v][unit];
            float* const place = totals + r * kMaxColumns + lane + v * kLanes;
            store(row.add_to(load(place), products, steps + lane + v * kLanes), place);
          });
    }
  }
};

// One block of each row. On AVX2 they are spread once for all panels, so that each is a memory operand of its
// multiplication, which saves a third of the instructions. Elsewhere two vectors share each broadcast.
template <typename Kind>
struct RowBlocks {
  int64_t count;
  Vector zero_code;
#if HWY_TARGET == HWY_AVX2
  SpreadBlock<Kind> rows[kMaxInt8TileRows];

  HWY_INLINE void take(const Q8Block* blocks) {
    for (int64_t r = 0; r < count; ++r) rows[r].spread(blocks[r], zero_code);
  }
  HWY_INLINE const SpreadBlock<Kind>& operator[](int64_t r) const { return rows[r]; }
#else
  const Q8Block* rows;

  HWY_INLINE void take(const Q8Block* blocks) { rows = blocks; }
  HWY_INLINE SpreadBlock<Kind> operator[](int64_t r) const {
    SpreadBlock<Kind> row;
    row.spread(rows[r], zero_code);
    return row;
  }
#endif
};

// A segment's steps for each panel and, unless the zero is fixed, the offsets of the codes' unsigned
// integers.
template <bool kFixedZero>
HWY_NOINLINE void read_integer_scales(const CodedProduct& product, const CodedLayout::Segment& segment,
                                      GroupScales* scales) {
  const CodedLayout& layout = *product.layout;
  const bool is_added = layout.encoding->offset == OffsetKind::added;
  read_scales(layout, {product.panels, product.panel_stride, product.panel_count}, segment, 0, segment.groups,
              [=](int panel, int64_t i, Vector step, Vector offset) ASSAY_INLINE {
                store(step, scales[panel].steps() + i);
                if (!kFixedZero)
                  store(is_added ? offset : hn::Neg(step * offset), scales[panel].offsets() + i);
              });
}

// One of kMaxPanelsBeside parts of a block of every panel, with a line more for the scales. Memory serves the
// streams faster when it is asked for them in turns.
template <int kBlockBytes>
HWY_INLINE void prefetch_part(const std::byte* blocks, int64_t panel_stride, int64_t part) {
  constexpr int64_t kPartBytes = round_up(kBlockBytes / kMaxPanelsBeside, kCacheLine);
  ASSAY_UNROLL
  for (int64_t at = 0; at < kPartBytes; at += kCacheLine) {
    ASSAY_UNROLL
    for (int panel = 0; panel < kMaxPanelsBeside; ++panel)
      __builtin_prefetch(blocks + panel * panel_stride + part * kPartBytes + at);
  }
  if (kMaxPanelsBeside * kPartBytes == kBlockBytes)
    __builtin_prefetch(blocks + part * panel_stride + kBlockBytes);
}

template <typename Kind, bool kHasDot, bool kLoneRow>
HWY_NOINLINE void multiply_codes(const CodedProduct& given) {
  using Product = BlockProduct<Kind, kHasDot>;
  constexpr int kBlockBytes = Kind::Codes::kBits * 4 * kPanelWidth;
  const CodedProduct product = given;
  const CodedLayout& layout = *product.layout;
  const bool is_streaming =
      kLoneRow || (product.prefetch.step == kCacheLine && product.panel_count == kMaxPanelsBeside);
  const int group_blocks = layout.group_blocks;
  const int64_t prefetch_step =
      divide_up(layout.segment_bytes / layout.segment_blocks * product.prefetch.step, kCacheLine);

  alignas(kCacheLine) float totals[(kLoneRow ? 1 : kMaxInt8TileRows) * kMaxColumns];
  std::fill_n(totals, (kLoneRow ? 1 : product.row_count) * kMaxColumns, 0.0F);
  GroupScales scales[kMaxPanelsBeside];
  RowBlocks<Kind> rows;
  rows.count = product.row_count;
  rows.zero_code = splat(Kind::Codes::kZero + static_cast<float>(layout.encoding->zero));
  const Q8Block* blocks = product.rows;
  const std::byte* ahead = product.panels + product.prefetch.offset;

  for (int64_t index = 0; index < layout.segments; ++index) {
    const CodedLayout::Segment segment = layout.segment(index);
    read_integer_scales<Kind::kFixedZero>(given, segment, scales);
    const std::byte* block = product.panels + segment.codes;
    for (int done = 0, group_at = 0, left_in_group = group_blocks; done < segment.blocks; ++done) {
      SpreadBlock<Kind> lone;
      kLoneRow ? lone.spread(*blocks, rows.zero_code) : rows.take(blocks);
      for (int64_t panel = 0, at = 0; panel < product.panel_count; ++panel, at += product.panel_stride) {
        if (is_streaming) {
          prefetch_part<kBlockBytes>(ahead, product.panel_stride, panel);
        } else {
          for (int64_t line = 0; line < prefetch_step; line += kCacheLine)
            __builtin_prefetch(ahead + at + line);
        }
        const float* const steps = scales[panel].steps() + group_at;
        if constexpr (kLoneRow) {
          Product::lone_row(lone, block + at, steps, totals + panel * kPanelWidth);
        } else {
          Product::many_rows(rows, block + at, steps, totals + panel * kPanelWidth);
        }
      }
      blocks += product.row_count;
      block += kBlockBytes;
      ahead += prefetch_step;
      if (--left_in_group > 0) continue;
      left_in_group = group_blocks;
      group_at += Kind::kUnits * kPanelWidth;
    }
  }
  for (int64_t r = 0; r < product.row_count; ++r) {
    for (int i = 0; i < product.panel_count * kPanelWidth; i += kLanes) {
      store(load(totals + r * kMaxColumns + i), product.out + r * product.out_stride + i);
    }
  }
}

template <typename Kind, bool kHasDot>
void multiply_kind(const CodedProduct& product) {
  (product.row_count == 1 ? multiply_codes<Kind, kHasDot, true>
                          : multiply_codes<Kind, kHasDot, false>)(product);
}

template <bool kHasDot>
void multiply(const CodedProduct& product) {
  const CodedLayout& layout = *product.layout;
  with_codes(*layout.encoding, [&]<typename Codes>(Codes /*kind*/) ASSAY_INLINE {
    constexpr bool kIsTable = Codes::kZero != 0;
    constexpr std::array kKinds = {multiply_kind<Kind<Codes, false, true>, kHasDot>,
                                   multiply_kind<Kind<Codes, true, true>, kHasDot>,
                                   multiply_kind<Kind<Codes, false, kIsTable>, kHasDot>,
                                   multiply_kind<Kind<Codes, true, kIsTable>, kHasDot>};
    kKinds[(layout.encoding->offset == OffsetKind::none ? 0 : 2) + (layout.half_blocks ? 1 : 0)](product);
  });
}

}  // namespace

const Int8Kernels kInt8Kernels = {
    .multiply = multiply<false>,
#if ASSAY_HAS_INT8_DOT
    .multiply_with_dot = multiply<true>,
#endif
};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
