#include <algorithm>

#include "backends/cpu/simd/codes.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

HWY_NOINLINE void read_exact_scales(const CodedPiece& piece, const CodedLayout::Segment& segment, int first,
                                    int end, GroupScales& scales) {
  read_scales(*piece.layout, {piece.panel, 0, 1}, segment, first, end,
              [&](int /*panel*/, int64_t i, Vector step, Vector offset) ASSAY_INLINE {
                store(step, scales.steps() + i);
                store(offset, scales.offsets() + i);
              });
}

// `decode_quad(block, lane, q, step, offset, out)` writes four steps of k for one vector.
template <typename DecodeQuad>
HWY_INLINE void decode_blocks(const CodedPiece& piece, float* out, DecodeQuad decode_quad) {
  const CodedLayout& layout = *piece.layout;
  const auto group_of = [&](int block, int half) ASSAY_INLINE {
    return layout.half_blocks ? 2 * block + half : block / layout.group_blocks;
  };
  GroupScales scales;
  int64_t index = piece.first_block / layout.segment_blocks;
  auto first = static_cast<int>(piece.first_block % layout.segment_blocks);
  for (int64_t left = piece.blocks; left > 0; ++index, first = 0) {
    const CodedLayout::Segment segment = layout.segment(index);
    const auto end = static_cast<int>(std::min<int64_t>(segment.blocks, first + left));
    left -= end - first;
    read_exact_scales(piece, segment, group_of(first, 0), group_of(end - 1, 1) + 1, scales);
    for (int b = first; b < end; ++b, out += kQ8Block * kPanelWidth) {
      const std::byte* const block = piece.panel + segment.codes + b * layout.block_bytes;
      for (int64_t at = 0; at < layout.block_bytes; at += kCacheLine)
        __builtin_prefetch(block + piece.prefetch_offset + at);
      const std::array groups = {group_of(b, 0), group_of(b, 1)};
      for (int lane = 0; lane < kPanelWidth; lane += kLanes) {
        ASSAY_UNROLL
        for (int q = 0; q < kBlockQuads; ++q) {
          const int at = groups[2 * q / kBlockQuads] * kPanelWidth + lane;
          decode_quad(block, lane, q, load(scales.steps() + at), load(scales.offsets() + at),
                      out + 4 * q * kPanelWidth + lane);
        }
      }
    }
  }
}

void decode_e4m3(const CodedPiece& piece, float* decoded) {
  decode_blocks(piece, decoded,
                [](const std::byte* block, int lane, int q, Vector step, Vector /*offset*/, float* out)
                    ASSAY_INLINE {
                      const Vector large_step = step * splat(kE4m3Factor);
                      ASSAY_UNROLL
                      for (int i = 0; i < 4; ++i)
                        store(large_step * load_small_e4m3(block + (4 * q + i) * kPanelWidth + lane),
                              out + i * kPanelWidth);
                    });
}

template <typename Codes, bool kIsAdded>
void decode_integers(const CodedPiece& piece, float* decoded) {
  decode_blocks(
      piece, decoded,
      [](const std::byte* block, int lane, int q, Vector step, Vector offset, float* out) ASSAY_INLINE {
        const Ints codes = Codes::quad(block + 4 * lane, q);
        ASSAY_UNROLL
        for (int i = 0; i < 4; ++i) {
          Vector value = to_floats(hn::And(shifted(codes, -8 * i), splat_bits(0xFF)));
          if (Codes::kZero != 0)
            value = hn::MulSub(value, splat(Codes::kUnit), splat(Codes::kZero * Codes::kUnit));
          store(kIsAdded ? hn::MulAdd(step, value, offset) : step * (value - offset), out + i * kPanelWidth);
        }
      });
}

void decode(const CodedPiece& piece, float* out) {
  const Encoding& encoding = *piece.layout->encoding;
  if (encoding.kind == CodeKind::e4m3) return decode_e4m3(piece, out);
  with_codes(encoding, [&]<typename Codes>(Codes /*kind*/) ASSAY_INLINE {
    (encoding.offset == OffsetKind::added ? decode_integers<Codes, true>
                                          : decode_integers<Codes, false>)(piece, out);
  });
}

}  // namespace

const DecodePanel kDecodePanel = decode;

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
