/* libFuzzer's one entry point gives each input to a parser, which its first byte chooses. */
#ifndef BRAID_FUZZ_H
#define BRAID_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

void fuzz_frames(const uint8_t *bytes, size_t size);
void fuzz_ports(const uint8_t *bytes, size_t size);
void fuzz_greeting(const uint8_t *bytes, size_t size);

#endif
