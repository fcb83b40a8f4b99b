/* Names one build of a library by its bytes, since not every linker gives it an id. */
#ifndef BRAID_BASE_FINGERPRINT_H
#define BRAID_BASE_FINGERPRINT_H

#include "base/common.h"

#define BRAID_FINGERPRINT_SIZE 32

/* The two numbers that cksum(1) prints, with a dash between. False if the file cannot be read. */
bool braid_fingerprint(const char *path, char text[BRAID_FINGERPRINT_SIZE]);

#endif
