/*
 * For programs whose instructions callgrind counts, in functions named `measured_*`. It slows a
 * message a thousandfold, and each would be charged for a thousand times its share of a transport's
 * timers. So while they are counted, time passes with the messages.
 */
#ifndef BRAID_MPI_TESTS_COUNTING_H
#define BRAID_MPI_TESTS_COUNTING_H

#include <stdbool.h>

/* The first message's number. Those before 0 warm up, and let what they do not use go idle. */
#define COUNTING_FIRST (-500)

/* Call it before each message. Returns whether that one is to be measured. */
bool counting_step(long number);
void counting_stop(void);

#endif
