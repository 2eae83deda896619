#pragma once

// From a fuzzer's bytes to files, in a folder that is emptied for each input.

#include <filesystem>
#include <functional>
#include <string_view>

#include "formats/stored_tensor.h"

namespace kernlet::fuzz {

// Each target defines it.
void run(std::string_view input);

std::filesystem::path as_one_file(std::string_view input);

// The input is files, each after a line of "#FILE" and its name. Gives the first. Those of tensors hold only
// their headers, and get the same data each time: mutating weights would find nothing.
std::filesystem::path as_folder(std::string_view input);

// Reads the first and the last block of each, which must lie within its file.
void touch(const StoredTensors& tensors);

// The only way to fail is an Error whose message is safe to print.
void succeed_or_refuse(const std::function<void()>& body);

}  // namespace kernlet::fuzz
