#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/coded_tensor.hpp"
#include "base/random.hpp"
#include "base/small_floats.hpp"

namespace assay {
namespace {

float nearest(ScaleType type, float x) {
  if (type == ScaleType::f32) return x;
  if (type == ScaleType::f16) return round_to(DType::f16, x);
  if (type == ScaleType::bf16) return round_to(DType::bf16, x);
  if (type == ScaleType::e4m3) return e4m3_to_float(float_to_e4m3(x));
  if (type == ScaleType::e8m0) return e8m0_to_float(float_to_e8m0(x));
  return std::trunc(x);
}

// What the scales of a two-level encoding reach up to.
float largest_inner(ScaleType type) {
  if (type == ScaleType::u4) return 15;
  if (type == ScaleType::u6) return 63;
  if (type == ScaleType::i6) return 31;
  return type == ScaleType::i8 ? 127 : kE4m3Largest;
}

// How far a code's value lies from the middle, at most.
float reach_of(const Encoding& encoding) {
  if (encoding.kind == CodeKind::integer) return static_cast<float>(1 << (encoding.bits - 1));
  if (encoding.kind == CodeKind::iq4) return 127;
  return encoding.kind == CodeKind::e2m1 ? 6 : kE4m3Largest;
}

class RandomCodedTensor final : public CodedTensor {
 public:
  RandomCodedTensor(Encoding coding, std::vector<int64_t> dims, uint64_t seed, float radius)
      : CodedTensor(std::move(coding), std::move(dims), {}),
        seed_(seed),
        reach_(reach_of(*encoding())),
        step_(radius / reach_) {}

 private:
  void unpack(int64_t first_row, CodedRows& out) const override {
    for (int64_t row = 0; row < out.rows; ++row) {
      const uint64_t key = random_bits(seed_, first_row + row);
      fill_codes(key, out.codes.data() + row * out.columns);
      fill_scales(~key, row, out);
    }
  }

  void fill_codes(uint64_t key, uint8_t* codes) const {
    constexpr uint64_t kEachByte = 0x0101010101010101;
    const uint64_t mask = kEachByte * ((1U << encoding()->bits) - 1);
    const bool avoids_nan = encoding()->kind == CodeKind::e4m3;
    const auto word_at = [&](int64_t i) {
      const uint64_t word = random_bits(key, i) & mask;
      return avoids_nan ? word ^ (((word & 0x7F * kEachByte) + kEachByte) >> 7 & kEachByte) : word;
    };
    const int64_t count = columns();
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
      const uint64_t word = word_at(i);
      std::memcpy(codes + i, &word, 8);
    }
    const uint64_t last = word_at(i);
    std::memcpy(codes + i, &last, count - i);
  }

  void fill_scales(uint64_t key, int64_t row, CodedRows& out) const {
    const Encoding& coding = *encoding();
    uint64_t draws = 0;
    const auto near_one = [&] {
      return 1 - 0x1p-18F * static_cast<float>(random_bits(key, draws++) & 0xFFFF);
    };
    const bool is_signed = coding.scale != ScaleType::e4m3 && coding.scale != ScaleType::e8m0 &&
                           coding.scale != ScaleType::u4 && coding.scale != ScaleType::u6;
    const bool has_outer = coding.outer != ScaleType::none;
    const float inner = has_outer ? largest_inner(coding.scale) : step_;
    const float middle = reach_ - 0.5F;

    const int64_t spans = coding.spans(out.columns);
    for (int64_t i = row * spans; i < (row + 1) * spans; ++i) {
      const float outer = step_ / inner * near_one();
      out.outer_scales[i] = nearest(coding.outer, coding.outer_divides ? 1 / outer : outer);
      if (!out.outer_offsets.empty()) out.outer_offsets[i] = nearest(coding.outer, -middle * outer);
    }
    const int64_t groups = coding.groups(out.columns);
    for (int64_t i = row * groups; i < (row + 1) * groups; ++i) {
      const uint64_t coins = random_bits(key, draws++);
      const float scale =
          nearest(coding.scale, (is_signed && (coins & 1) != 0 ? -inner : inner) * near_one());
      const auto nudge = static_cast<float>(coins >> 1 & 1);
      out.scales[i] = scale;
      if (coding.offset == OffsetKind::zero_point) out.offsets[i] = reach_ - nudge;
      if (coding.offset == OffsetKind::added)
        out.offsets[i] = has_outer ? scale - nudge : nearest(coding.scale, -middle * scale);
    }
  }

  uint64_t seed_;
  float reach_;
  float step_;
};

}  // namespace

Tensor random_coded_tensor(Encoding encoding, std::vector<int64_t> shape, uint64_t seed, float radius) {
  return std::make_shared<RandomCodedTensor>(std::move(encoding), std::move(shape), seed, radius);
}

}  // namespace assay
