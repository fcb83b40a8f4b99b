/* Where the lines that a user must see go, and what says whose they are. */
#ifndef BRAID_BASE_OUTPUT_H
#define BRAID_BASE_OUTPUT_H

/* From now on they go to the file that this pattern names. An empty one means stderr. */
void braid_output_to(const char *pattern);
/*
 * Writes one whole line, with the host, rank, process, job and time. Those follow the text in
 * brackets, or else stand between it and more `fields` of their own form.
 */
void braid_output_line(const char *text, const char *fields);

#endif
