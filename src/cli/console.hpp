#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/json_fwd.hpp"
#include "formats/model_source.hpp"

// All that the program prints goes through here. On a terminal control characters are made harmless; in a
// pipe or a file every byte is kept.
namespace assay::cli {

// Thrown when the reader of standard output has gone, as `head` does. It ends the program without a message.
struct OutputClosed {};

// Results, to standard output, unbuffered. A failed write is an Error or OutputClosed.
void print(std::string_view text);
// On one line.
void print_json(const Json& document);

// Part of a model's thinking, to standard error.
void print_thinking(std::string_view text);

// One line each, to standard error.
void print_note(std::string_view message);
void print_warning(std::string_view message);
void print_error(std::string_view message);

// A line of standard error that is redrawn in place. It shows only on a terminal, and goes with the object.
class ProgressBar {
 public:
  ~ProgressBar();
  void show(std::string_view label, double fraction, std::string_view detail);

 private:
  std::chrono::steady_clock::time_point last_drawn_;
};

// While it lives, a terminal puts markers around what is pasted into it.
class PasteMarkers {
 public:
  PasteMarkers();
  ~PasteMarkers();
  PasteMarkers(const PasteMarkers&) = delete;
  PasteMarkers& operator=(const PasteMarkers&) = delete;

 private:
  bool are_on_;
};

// Shows notices and downloads on standard error: a line per file, and a bar on a terminal.
DownloadEvents download_display();

// `text` with a visible stand-in for each character that a terminal would obey, but for newline and tab.
std::string harmless(std::string_view text);

}  // namespace assay::cli
