#include <algorithm>
#include <utility>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/simd/instructions.hpp"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::ASSAY_TARGET {
namespace {

// Three quarters of the registers hold sums.
constexpr int kMaxSums = HWY_TARGET == HWY_AVX2 ? 12 : 24;
constexpr int kTileRows = kMaxSums / kPanelVectors;
static_assert(kPanelWidth <= kMaxPanelWidth && kTileRows <= kMaxTileRows);

// Few rows take several panels at once: a chain of FMAs needs others beside it to hide its latency, and
// memory serves several streams faster than one.
constexpr int panels_beside(int rows) { return 4 * rows <= kTileRows ? 4 : 2 * rows <= kTileRows ? 2 : 1; }

// A panel format. weights(chunk, k, v) is vector v of the weights for step k of a chunk.
struct FloatFormat {
  static constexpr int kChainScaleBytes = 0;  // Before each chain: what its sums are multiplied by.
  static HWY_INLINE Vector multiply_add(Vector x, Vector weights, Vector sum) {
    return hn::MulAdd(x, weights, sum);
  }
};

struct F32 : FloatFormat {
  static constexpr int kStepBytes = 4 * kPanelWidth;
  static HWY_INLINE Vector weights(const std::byte* chunk, int k, int v) {
    return load(reinterpret_cast<const float*>(chunk + k * kStepBytes) + v * kLanes);
  }
};

struct F16 : FloatFormat {
  static constexpr int kStepBytes = 2 * kPanelWidth;
  static HWY_INLINE Vector weights(const std::byte* chunk, int k, int v) {
    return load_f16(chunk + k * kStepBytes + 2 * v * kLanes);
  }
};

struct Bf16 : FloatFormat {
  static constexpr int kStepBytes = 2 * kPanelWidth;
  static HWY_INLINE Vector weights(const std::byte* chunk, int k, int v) {
    const auto pairs = bits_of(F32::weights(chunk, k / 2, v));
    return from_bits(k % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(Words(), 0xFFFF0000)));
  }
};

struct Q8Keys : FloatFormat {
  static constexpr int kStepBytes = kPanelWidth;
  static constexpr int kChainScaleBytes = 4 * kPanelWidth;
  static HWY_INLINE Vector weights(const std::byte* chunk, int k, int v) {
    return to_floats(load_widened<int8_t>(chunk + k * kStepBytes + v * kLanes));
  }
};

struct Q8Values : FloatFormat {
  static constexpr int kStepBytes = kPanelWidth + 4;
  static HWY_INLINE Vector weights(const std::byte* chunk, int k, int v) {
    const std::byte* step = chunk + k * kStepBytes;
    return Q8Keys::weights(step, 0, v) * splat(*reinterpret_cast<const float*>(step + kPanelWidth));
  }
};

#if ASSAY_HAS_BF16_DOT
struct Bf16Pairs : F32 {
  static HWY_INLINE Vector multiply_add(Vector x, Vector weights, Vector sum) {
    return dot_bf16(x, weights, sum);
  }
};
#endif

// The layouts of the rows.
struct Tiled {
  static constexpr bool kAccumulates = false;
  static constexpr int64_t kChain = kChainLength;
  static constexpr int kSteps = kDepthChunk;
  static constexpr int kRowStride = kDepthChunk;
  static constexpr int advance(int rows) { return rows * kDepthChunk; }
};

struct TiledByBlock : Tiled {
  static constexpr int64_t kChain = kQ8Block;
};

struct Scores {
  static constexpr bool kAccumulates = true;
  static constexpr int64_t kChain = kBlockKeys;
  static constexpr int kSteps = 1;
  static constexpr int kRowStride = kScoreStride;
  static constexpr int advance(int /*rows*/) { return 1; }
};

// The sums of kRows rows over kPanels panels, in registers.
template <typename Format, typename Layout, int kRows, int kPanels>
struct Sums {
  static constexpr int kVectors = kPanels * kPanelVectors;
  Vector sums[kRows][kVectors];

  HWY_INLINE void start(const float* out, int64_t stride) {
    for_each([&](Vector& sum, int r, int v)
                 ASSAY_INLINE { sum = Layout::kAccumulates ? load(out + r * stride + v * kLanes) : zero(); });
  }

  HWY_INLINE void scale(const std::byte* scales, int64_t panel_stride) {
    for_each([&](Vector& sum, int /*r*/, int v) ASSAY_INLINE {
      sum = sum * F32::weights(scales + v / kPanelVectors * panel_stride, 0, v % kPanelVectors);
    });
  }

  HWY_INLINE void add(const float* out, int64_t stride) {
    for_each([&](Vector& sum, int r, int v)
                 ASSAY_INLINE { sum = load(out + r * stride + v * kLanes) + sum; });
  }

  HWY_INLINE void finish(float* out, int64_t stride) {
    for_each([&](Vector& sum, int r, int v) ASSAY_INLINE { store(sum, out + r * stride + v * kLanes); });
  }

  HWY_INLINE void stream(float* out, int64_t stride) {
    for_each([&](Vector& sum, int r, int v)
                 ASSAY_INLINE { hn::Stream(sum, Floats(), out + r * stride + v * kLanes); });
  }

  // Whichever operand is smaller stays in registers while the other passes by. That can take every register,
  // so each pass is fenced off: a load that the compiler moved ahead would spill a sum.
  HWY_INLINE void step(const float*& rows, const std::byte*& chunks, int64_t panel_stride, int chunk, int k) {
    const auto weights = [&](int v) ASSAY_INLINE {
      return Format::weights(chunks + v / kPanelVectors * panel_stride, chunk * Layout::kSteps + k,
                             v % kPanelVectors);
    };
    const auto x = [&](int r) ASSAY_INLINE {
      return splat(rows[chunk * Layout::advance(kRows) + r * Layout::kRowStride + k]);
    };
    constexpr bool kHoldRows = kRows < kVectors;
    constexpr int kHeld = kHoldRows ? kRows : kVectors;
    constexpr int kPassing = kHoldRows ? kVectors : kRows;
    Vector held[kHeld];
    ASSAY_UNROLL
    for (int i = 0; i < kHeld; ++i) held[i] = kHoldRows ? x(i) : weights(i);
    ASSAY_UNROLL
    for (int j = 0; j < kPassing; ++j) {
      const Vector passing = kHoldRows ? weights(j) : x(j);
      ASSAY_UNROLL
      for (int i = 0; i < kHeld; ++i) {
        Vector& sum = kHoldRows ? sums[i][j] : sums[j][i];
        sum = Format::multiply_add(held[i], passing, sum);
        conceal_vector(sum);
      }
      conceal(rows);
      conceal(chunks);
    }
  }

  template <typename Visit>
  HWY_INLINE void for_each(Visit visit) {
    ASSAY_UNROLL
    for (int r = 0; r < kRows; ++r) {
      ASSAY_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v);
    }
  }
};

// Takes kPanels panels at a time from `first`, and leaves the rest to narrower versions of itself.
template <typename Format, typename Layout, int kRows, int kPanels>
HWY_NOINLINE void multiply_panels(const PanelProduct& product, int64_t first) {
  constexpr int kChunkBytes = Layout::kSteps * Format::kStepBytes;
  constexpr int kPrefetches = std::max(kChunkBytes / kCacheLine, 1);
  constexpr bool kMayTrickle = 4 * kRows >= 3 * kTileRows;
  const Trickle trickle = product.trickle;
  const int64_t stride = product.panel_stride;
  const int64_t out_stride = product.out_stride;
  const int64_t depth = product.depth;
  const int64_t line_step = product.prefetch.step * std::min(kChunkBytes, kCacheLine) / kCacheLine;
  const int64_t prefetch_step = product.prefetch.in_order ? line_step * kPanels : line_step;
  const int64_t prefetch_stride = product.prefetch.in_order ? line_step : stride;

  for (; first + kPanels <= product.panel_count; first += kPanels) {
    const float* rows = product.rows;
    const std::byte* chunk = product.panels + first * stride;
    const std::byte* ahead = chunk + product.prefetch.offset;
    const std::byte* chain_line = trickle.first + first * trickle.panel_step;
    float* const out = product.out + first * kPanelWidth;

    for (int64_t done = 0; done < depth; done += Layout::kChain) {
      Sums<Format, Layout, kRows, kPanels> sums;
      sums.start(out, out_stride);
      const std::byte* const scales = chunk;
      chunk += Format::kChainScaleBytes;
      if (Format::kChainScaleBytes > 0) ahead += kPanels * Format::kChainScaleBytes;
      int64_t left = std::min(depth - done, Layout::kChain);
      if (kMayTrickle && trickle.first != nullptr) {
        for (const std::byte* line = chain_line; left >= kTrickleSteps;
             left -= kTrickleSteps, line += trickle.step) {
          __builtin_prefetch(line);
          ASSAY_UNROLL
          for (int k = 0; k < kTrickleSteps; ++k)
            sums.step(rows, chunk, stride, k / Layout::kSteps, k % Layout::kSteps);
          rows += kTrickleSteps / Layout::kSteps * Layout::advance(kRows);
          chunk += kTrickleSteps * Format::kStepBytes;
        }
        chain_line += trickle.chain_step;
      }
      for (; left > 0; left -= Layout::kSteps) {
        ASSAY_UNROLL
        for (int line = 0; line < kPrefetches; ++line, ahead += prefetch_step) {
          ASSAY_UNROLL
          for (int panel = 0; panel < kPanels; ++panel) __builtin_prefetch(ahead + panel * prefetch_stride);
          conceal(ahead);
        }
        ASSAY_UNROLL
        for (int k = 0; k < Layout::kSteps; ++k) sums.step(rows, chunk, stride, 0, k);
        rows += Layout::advance(kRows);
        chunk += kChunkBytes;
      }
      if (Format::kChainScaleBytes > 0) sums.scale(scales, stride);
      if (!Layout::kAccumulates && (done > 0 || product.continues)) sums.add(out, out_stride);
      if (!Layout::kAccumulates && done + Layout::kChain >= depth && product.streamed != nullptr) {
        sums.stream(product.streamed + first * kPanelWidth, product.streamed_stride);
      } else {
        sums.finish(out, out_stride);
      }
    }
  }
  if constexpr (kPanels > 1) {
    if (first < product.panel_count) multiply_panels<Format, Layout, kRows, kPanels - 1>(product, first);
  }
}

template <typename Format, typename Layout>
void multiply(const PanelProduct& product) {
  static constexpr auto kByRows = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&multiply_panels<Format, Layout, kIndex + 1, panels_beside(kIndex + 1)>...};
  }(std::make_integer_sequence<int, kTileRows>());
  kByRows[product.row_count - 1](product, 0);
}

}  // namespace

const MatmulKernels kMatmulKernels = {
    .panel_width = kPanelWidth,
    .tile_rows = kTileRows,
    .multiply = {multiply<F32, Tiled>, multiply<F16, Tiled>, multiply<Bf16, Tiled>},
    .score = {multiply<F32, Tiled>, multiply<F16, Tiled>, multiply<Q8Keys, TiledByBlock>},
    .accumulate = {multiply<F32, Scores>, multiply<F16, Scores>, multiply<Q8Values, Scores>},
#if ASSAY_HAS_BF16_DOT
    .multiply_bf16_pairs = multiply<Bf16Pairs, Tiled>,
#endif
};

}  // namespace assay::cpu::ASSAY_TARGET
HWY_AFTER_NAMESPACE();
