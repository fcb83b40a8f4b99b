/* Writes one JSON document to stdout. `key` is NULL at the top, and within an array. */
#ifndef BRAID_TOOLS_JSON_H
#define BRAID_TOOLS_JSON_H

#include <stdbool.h>
#include <stdint.h>

/* `bracket` is one of a pair of {} or []. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
/* NULL, an empty text and a negative number all give null. */
void json_text(const char *key, const char *text);
void json_number(const char *key, double number);
void json_count(const char *key, uint64_t count);
void json_truth(const char *key, bool truth);

#endif
