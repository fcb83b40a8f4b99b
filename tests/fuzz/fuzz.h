/* libFuzzer's one entry point gives each input to a parser, which its first byte chooses. */
#ifndef BRAID_FUZZ_H
#define BRAID_FUZZ_H

#include <stddef.h>
#include <stdint.h>

void fuzz_frames(const uint8_t *bytes, size_t size);

#endif
