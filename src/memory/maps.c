#include "memory/maps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/host.h"

/* /proc/self/maps takes about a microsecond for every two lines. */
#define SHORT_LINES 512
#define LONG_READS_REST 16
#define SIGHTINGS 1024
/* The file that stands behind MAP_HUGETLB. No path leads to it. */
#define HUGE_NAME "/anon_hugepage (deleted)"

/* Linux 6.11 added PROCMAP_QUERY, which finds one mapping in a tree. */
struct query {
	uint64_t size, query_flags, address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY _IOWR('f', 17, struct query)
#define READABLE 1
#define WRITABLE 2
#define SHARED 8

/* Among many mappings, only a buffer that comes again is worth reading their list for. */
static struct {
	atomic_bool is_long;
	_Atomic uint64_t read_at_ns;
	atomic_uintptr_t sightings[SIGHTINGS];
} list;

static bool answers_queries(FILE *maps)
{
	return !ioctl(fileno(maps), QUERY,
		      &(struct query){.size = sizeof(struct query), .address = (uintptr_t)&list});
}

static bool visit_by_query(FILE *maps, struct braid_extent range,
			   bool (*visit)(struct braid_extent mapping))
{
	while (range.start < range.end) {
		char name[sizeof(HUGE_NAME)] = "";
		struct query query = {.size = sizeof(query), .address = range.start};

		if (ioctl(fileno(maps), QUERY, &query))
			return false;
		if (query.inode) {
			query.name = (uintptr_t)name;
			query.name_size = sizeof(name);
			ioctl(fileno(maps), QUERY, &query);
		}
		if ((query.flags & (READABLE | WRITABLE | SHARED)) != (READABLE | WRITABLE) ||
		    (query.inode && strcmp(name, HUGE_NAME) != 0) ||
		    !visit((struct braid_extent){query.start, query.end}))
			return false;
		range.start = query.end;
	}
	return true;
}

/* Takes what follows the addresses on its line. */
static bool is_private(const char *rest)
{
	const char *name = strchr(rest, '/');

	return !strncmp(rest, " rw", 3) && rest[4] == 'p' &&
	       (name ? !strcmp(name, HUGE_NAME "\n") : strstr(rest, " 00000000 00:00 0 ") != NULL);
}

static bool visit_by_reading(FILE *maps, struct braid_extent range,
			     bool (*visit)(struct braid_extent mapping), size_t line_limit)
{
	size_t capacity = 0, line_count = 0;
	char *line = NULL, *rest;

	while (range.start < range.end && line_count++ < line_limit &&
	       getline(&line, &capacity, maps) > 0) {
		struct braid_extent mapping = {.start = strtoull(line, &rest, 16)};

		mapping.end = strtoull(rest + 1, &rest, 16);
		if (mapping.end <= range.start)
			continue;
		if (mapping.start > range.start || !is_private(rest) || !visit(mapping))
			break;
		range.start = mapping.end;
	}
	free(line);
	list.is_long = line_count > SHORT_LINES;
	return range.start >= range.end;
}

static bool read_if_worth_it(FILE *maps, struct braid_extent range,
			     bool (*visit)(struct braid_extent mapping))
{
	size_t slot = braid_hash(BRAID_HASH_START, &range.start, sizeof(range.start)) % SIGHTINGS;
	uint64_t start_ns = braid_host_now_ns();

	if (atomic_exchange(&list.sightings[slot], range.start) != range.start ||
	    start_ns < list.read_at_ns)
		return !list.is_long && visit_by_reading(maps, range, visit, SHORT_LINES);

	bool is_covered = visit_by_reading(maps, range, visit, SIZE_MAX);
	if (list.is_long)
		list.read_at_ns = start_ns + LONG_READS_REST * (braid_host_now_ns() - start_ns);
	return is_covered;
}

bool braid_each_private_mapping(struct braid_extent range,
				bool (*visit)(struct braid_extent mapping))
{
	FILE *maps = fopen("/proc/self/maps", "re");

	if (!maps)
		return false;

	bool is_covered =
		(answers_queries(maps) ? visit_by_query : read_if_worth_it)(maps, range, visit);
	fclose(maps);
	return is_covered;
}
