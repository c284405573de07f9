#include "formats/hub/checksum.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "base/input_file.hpp"

namespace assay::hub {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

// Of `prefix` followed by the file, in hexadecimal.
std::string digest(const EVP_MD* algorithm, std::string_view prefix, const InputFile& file) {
  const auto check = [&](int result) {
    if (result != 1) fail("OpenSSL cannot compute the checksum of {}", file.path().string());
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(context ? EVP_DigestInit_ex(context.get(), algorithm, nullptr) : 0);
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()));
  std::vector<std::byte> buffer(1 << 18);
  for (int64_t offset = 0; offset < file.size(); offset += std::ssize(buffer)) {
    const auto piece = std::span(buffer).first(std::min<int64_t>(std::ssize(buffer), file.size() - offset));
    file.read(offset, piece);
    check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(context.get(), sum.data(), &length));
  std::string hex;
  for (const unsigned char byte : std::span(sum).first(length)) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace

bool is_checksum(std::string_view tag) { return is_hex(tag, kSha1Digits) || is_hex(tag, kSha256Digits); }

bool has_contents(const std::filesystem::path& path, const RemoteFile& file) {
  const InputFile stored(path);
  if (stored.size() != file.bytes) return false;
  if (!is_checksum(file.tag)) return true;
  if (file.tag.size() == kSha256Digits) return digest(EVP_sha256(), "", stored) == file.tag;
  return digest(EVP_sha1(), fmt::format("blob {}", file.bytes) + '\0', stored) == file.tag;
}

}  // namespace assay::hub
