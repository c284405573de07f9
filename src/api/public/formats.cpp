#include "api/public/formats.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "api/public/internals.hpp"
#include "base/coded_tensor.hpp"
#include "base/error.hpp"
#include "formats/quantize/quantize.hpp"

namespace assay::compute {
namespace {

constexpr std::array<std::string_view, 9> kNames = {"f32", "f16", "bf16",  "q8", "q6",
                                                    "q5",  "q4",  "nvfp4", "fp8"};

class ZeroFloats final : public TensorSource {
 public:
  using TensorSource::TensorSource;

  void read(const Block& block, std::byte* out) const override {
    std::fill_n(out, block.rows * block.columns * size_of(dtype()), std::byte{});
  }
};

class ZeroCodes final : public CodedTensor {
 public:
  using CodedTensor::CodedTensor;

 private:
  void unpack(int64_t /*first_row*/, CodedRows& out) const override {
    std::ranges::fill(out.codes, uint8_t{0});
    for (auto* field : {&out.scales, &out.offsets, &out.outer_scales, &out.outer_offsets})
      std::ranges::fill(*field, 0.0F);
  }
};

class BorrowedFloats final : public TensorSource {
 public:
  BorrowedFloats(const TensorSource& declared, std::span<const float> elements)
      : TensorSource(declared.dtype(), declared.shape()), elements_(elements) {}

  void read(const Block& block, std::byte* out) const override {
    for (int64_t row = 0; row < block.rows; ++row) {
      narrow(dtype(), elements_.subspan((block.row + row) * columns() + block.column, block.columns),
             out + row * block.columns * size_of(dtype()));
    }
  }

 private:
  std::span<const float> elements_;
};

}  // namespace

std::string_view name_of(Format format) {
  const auto index = static_cast<size_t>(format);
  if (index >= kNames.size()) fail("{} is not a format", static_cast<int>(format));
  return kNames[index];
}

Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found != kNames.end()) return static_cast<Format>(found - kNames.begin());
  std::string known;
  for (const std::string_view each : kNames)
    known += fmt::format("{}{}", known.empty() ? "" : each == kNames.back() ? " or " : ", ", each);
  fail("found \"{}\", which is not a known format. Use {}.", name, known);
}

bool is_quantized(Format format) { return find_weight_format(name_of(format)).has_value(); }

Tensor placeholder(Format format, const Shape& shape) {
  if (const std::optional<WeightFormat> coded = find_weight_format(name_of(format))) {
    // Random codes can fill a row that no group divides. It gets the groups of a usual row.
    constexpr int64_t kUsualColumns = 64;
    for (const int64_t columns : {shape.back(), kUsualColumns}) {
      if (std::optional<Encoding> encoding = encoding_for(*coded, columns))
        return std::make_shared<ZeroCodes>(*std::move(encoding), shape, CodedTensor::Origin{});
    }
  }
  const DType dtype = format == Format::f16 ? DType::f16 : format == Format::bf16 ? DType::bf16 : DType::f32;
  return std::make_shared<ZeroFloats>(dtype, shape);
}

Tensor random_like(const TensorSource& declared, const Random& random) {
  if (const Encoding* encoding = declared.encoding())
    return random_coded_tensor(*encoding, declared.shape(), random.seed, random.radius);
  return random_tensor(declared.dtype(), declared.shape(), {random.seed, random.center, random.radius});
}

Tensor random_values(Format format, const Shape& shape, const Random& random) {
  return random_like(*placeholder(format, shape), random);
}

Tensor encoded_like(const TensorSource& declared, std::span<const float> elements, std::string_view name) {
  Tensor floats = std::make_shared<BorrowedFloats>(declared, elements);
  const Encoding* encoding = declared.encoding();
  if (encoding == nullptr) return floats;
  if (declared.columns() % encoding->group_length(declared.columns()) != 0) {
    fail("parameter {}: its rows of {} cannot be cut into the groups of {}. Pad them, or use a float format.",
         name, declared.columns(), encoding->name);
  }
  if (!std::ranges::all_of(elements, [](float x) { return std::isfinite(x); }))
    fail("parameter {}: found a value that is not finite, which {} cannot hold.", name, encoding->name);
  return quantized_tensor(std::move(floats), *encoding);
}

}  // namespace assay::compute
