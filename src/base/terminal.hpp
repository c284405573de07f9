#pragma once

#include <string_view>

// The three standard streams.
namespace assay {

enum class Stream { input, output, error };

// For a program to call first. Afterwards a write that cannot be done fails rather than killing the process,
// and no file takes the place of a stream that was closed.
void protect_standard_streams();

bool is_terminal(Stream stream);
// 80 if it is not known.
int terminal_columns(Stream stream);

// Writes every byte, unbuffered. Returns false if the reader has gone; any other failure is an error.
[[nodiscard]] bool write_stream(Stream stream, std::string_view bytes);

// Makes the C library treat characters as UTF-8, whatever the user's locale says.
void use_utf8_characters();

}  // namespace assay
