#include "mpi-tests/support/job.h"

#include <stdarg.h>
#include <stdio.h>

#define FAULTS_SHOWN 10

struct job job = {.volume_percent = 100};

void job_fault(const char *format, ...)
{
	char text[512];
	va_list arguments;

	if (++job.faults > FAULTS_SHOWN)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printf("# rank %d: %s\n", job.rank, text);
}

void expect_equal(const char *file, int line, const char *what, long long actual,
		  long long expected)
{
	if (actual != expected)
		job_fault("%s:%d: %s is %lld, not %lld", file, line, what, actual, expected);
}

uint64_t message_seed(int sender, int number)
{
	return pattern_seed(sender, job.round, number);
}

void expect_message(const struct buffer *buffer, size_t size, int sender, int number)
{
	const char *fault = buffer_fault(buffer, size, message_seed(sender, number));

	if (fault)
		job_fault("message %d of rank %d: %s", number, sender, fault);
}

int scaled(int count)
{
	return (int)(((long long)count * job.volume_percent + 99) / 100);
}

int largest_size(void)
{
	int size = scaled(16 << 20), least = 512 << 10;

	return size > least ? size : least;
}

int mixed_size(int number)
{
	static const int sizes[MIXED_SIZES] = {
		8, LARGEST_MIXED_SIZE, 0, 1500, 33000, 1, 64, 4097, 13, 66000, 300, 9000};

	return sizes[number % MIXED_SIZES];
}
