#include "formats/safetensors.h"

#include "input.h"

// An input with files in it is a folder of shards.
void kernlet::fuzz::run(std::string_view input) {
  touch(input.starts_with("\n#FILE ") ? read_safetensors_folder(as_folder(input).parent_path())
                                      : read_safetensors(as_one_file(input)));
}
