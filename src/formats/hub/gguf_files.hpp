#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/hub/cache.hpp"
#include "formats/hub/client.hpp"

namespace assay::hub {

// A GGUF file with its splits, at one commit.
class GgufFiles {
 public:
  // `model` names the repository in messages. The cache and the client outlive this and all that it opens.
  GgufFiles(std::string model, const std::string& first, std::string commit, const Cache& cache,
            Client& client);

  // Those that the cache lacks.
  std::vector<std::string> missing() const;
  void download(const DownloadEvents& events) const;
  // What the cache lacks is read from the hub piece by piece, which suits headers but not weights.
  std::shared_ptr<const GgufModel> open() const;

 private:
  RemoteFile find(const std::string& name) const;

  std::string model_;
  std::vector<std::string> names_;
  std::string commit_;
  const Cache& cache_;
  Client& client_;
};

}  // namespace assay::hub
