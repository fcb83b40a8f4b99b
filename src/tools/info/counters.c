/* Prints the counters of running processes: as a table, as JSON, or for Prometheus. */
#include <inttypes.h>
#include <stdlib.h>

#include "tools/info/info.h"
#include "tools/job/words.h"

#define LINK(field) offsetof(struct braid_link_note, field), true
#define PROCESS(field) offsetof(struct braid_process_note, field), false

static const struct counter {
	const char *name, *help;
	size_t offset;
	bool is_of_link, is_gauge;
} counters[] = {
	{"messages", "Frames sent", LINK(stats.messages), false},
	{"bytes", "Bytes sent, read or written", LINK(stats.bytes), false},
	{"resends", "Frames sent again", LINK(stats.resends), false},
	{"read_bytes", "Bytes read straight from a peer's memory", LINK(stats.read_bytes), false},
	{"written_bytes", "Bytes written straight to it", LINK(stats.written_bytes), false},
	{"dropped", "Packets that were foreign or malformed", LINK(stats.dropped), false},
	{"failovers", "Times that the rail stopped reaching a peer", LINK(failovers), false},
	{"cache_hits", "Buffers whose registration was cached", PROCESS(cache_hits), false},
	{"cache_misses", "Buffers whose registration was not", PROCESS(cache_misses), false},
	{"unexpected_messages", "Messages that await a receive", PROCESS(unexpected_count), true},
	{"unexpected_bytes", "The memory that those take", PROCESS(unexpected_bytes), true},
};

static uint64_t value_of(const struct counter *counter, const void *note)
{
	return *(const uint64_t *)((const char *)note + counter->offset);
}

/* Those of one name are added up: a port has several addresses, and a process several endpoints. */
struct links {
	struct braid_link_note *all;
	size_t count;
};

static struct braid_link_note *find_link(const struct links *links,
					 const struct braid_link_note *like)
{
	for (size_t i = 0; i < links->count; i++)
		if (!strcmp(links->all[i].link, like->link) &&
		    !strcmp(links->all[i].rail, like->rail))
			return &links->all[i];
	return NULL;
}

static void add_links(struct links *links, const struct rank *rank)
{
	each_note (note, rank, BRAID_NOTE_LINK) {
		struct braid_link_note *sum = find_link(links, &note->link);

		if (!sum) {
			*COMMAND_EXTEND(links->all, links->count) = note->link;
			continue;
		}
		braid_link_stats_add(&sum->stats, note->link.stats);
		sum->failovers += note->link.failovers;
		sum->round_trip_ns = braid_max(sum->round_trip_ns, note->link.round_trip_ns);
		sum->is_down |= note->link.is_down;
	}
}

static struct links links_of(const struct rank *rank)
{
	struct links links = {0};

	add_links(&links, rank);
	return links;
}

static void json_values(bool is_of_link, const void *note)
{
	for (const struct counter *at = counters; at < counters + BRAID_COUNT(counters); at++)
		if (at->is_of_link == is_of_link)
			json_count(at->name, value_of(at, note));
}

static void json_process(const struct rank *rank)
{
	struct links links = links_of(rank);

	json_open(NULL, '{');
	json_identity(rank);
	if (has_answered(rank))
		json_values(false, &rank->self);
	json_open("links", '[');
	for (size_t i = 0; i < links.count; i++) {
		const struct braid_link_note *link = &links.all[i];

		json_open(NULL, '{');
		json_text("link", link->link);
		json_text("rail", link->rail);
		json_truth("is_down", link->is_down);
		json_number("round_trip_us",
			    link->round_trip_ns ? (double)link->round_trip_ns / 1e3 : -1);
		json_values(true, link);
		json_close('}');
	}
	json_close(']');
	json_close('}');
	free(links.all);
}

static void print_json(const struct jobs *jobs)
{
	json_open(NULL, '[');
	for (size_t i = 0; i < jobs->count; i++)
		each_rank (rank, &jobs->pictures[i])
			json_process(rank);
	json_close(']');
}

static bool escape_label(FILE *out, unsigned letter)
{
	if (letter != '"' && letter != '\\' && letter >= ' ')
		return false;
	fputs(letter == '\n' ? "\\n" : letter == '"' ? "\\\"" : letter == '\\' ? "\\\\" : "?", out);
	return true;
}

static void print_label(const char *name, const char *text)
{
	if (!*text)
		return;
	printf(",%s=\"", name);
	text_put(stdout, text, escape_label);
	putchar('"');
}

/* Up to the value. Prometheus keeps the label `job` for itself. `link` may be NULL. */
static void print_series(const char *name, const struct rank *rank,
			 const struct braid_link_note *link)
{
	printf("%s{pid=\"%u\"", name, rank->self.process);
	print_label("host", rank->self.host);
	print_label("job_id", rank->self.job);
	if (rank->self.rank != BRAID_NO_RANK)
		printf(",rank=\"%u\"", rank->self.rank);
	print_label("link", link ? link->link : "");
	print_label("rail", link ? link->rail : "");
	fputs("} ", stdout);
}

/* With no counter, it is the round trip. */
static void print_samples(const char *name, const struct counter *counter, const struct rank *rank)
{
	if (counter && !counter->is_of_link) {
		print_series(name, rank, NULL);
		printf("%" PRIu64 "\n", value_of(counter, &rank->self));
		return;
	}

	struct links links = links_of(rank);
	for (size_t i = 0; i < links.count; i++) {
		if (!counter && !links.all[i].round_trip_ns)
			continue;
		print_series(name, rank, &links.all[i]);
		if (counter)
			printf("%" PRIu64 "\n", value_of(counter, &links.all[i]));
		else
			printf("%.9f\n", (double)links.all[i].round_trip_ns / BRAID_SECOND);
	}
	free(links.all);
}

void print_for_prometheus(const struct jobs *jobs)
{
	for (size_t index = 0; index <= BRAID_COUNT(counters); index++) {
		const struct counter *counter =
			index < BRAID_COUNT(counters) ? &counters[index] : NULL;
		bool is_gauge = !counter || counter->is_gauge;
		char *name =
			command_format("braid_%s%s", counter ? counter->name : "round_trip_seconds",
				       is_gauge ? "" : "_total");

		printf("# HELP %s %s.\n# TYPE %s %s\n", name,
		       counter ? counter->help : "The mean round trip to the rail's peers", name,
		       is_gauge ? "gauge" : "counter");
		for (size_t i = 0; i < jobs->count; i++)
			each_rank (rank, &jobs->pictures[i])
				if (has_answered(rank))
					print_samples(name, counter, rank);
		free(name);
	}
}

/* The table has the sums of each host. */
struct host {
	const char *name;
	struct links links;
	struct braid_process_note sums;
	size_t count;
};

struct hosts {
	struct host *all;
	size_t count, silent_count;
};

static int compare_hosts(const void *a, const void *b)
{
	return strverscmp((*(struct rank *const *)a)->self.host,
			  (*(struct rank *const *)b)->self.host);
}

static struct hosts hosts_in(const struct jobs *jobs)
{
	struct hosts hosts = {0};
	struct group ranks = {0};
	struct host *host = NULL;

	for (size_t i = 0; i < jobs->count; i++) {
		hosts.silent_count += jobs->pictures[i].count - jobs->pictures[i].answer_count;
		each_rank (rank, &jobs->pictures[i])
			if (has_answered(rank))
				group_add(&ranks, rank);
	}
	if (ranks.count)
		qsort(ranks.ranks, ranks.count, sizeof(struct rank *), compare_hosts);
	for (size_t i = 0; i < ranks.count; i++) {
		const struct braid_process_note *self = &ranks.ranks[i]->self;

		if (!host || strcmp(host->name, self->host) != 0)
			*(host = COMMAND_EXTEND(hosts.all, hosts.count)) =
				(struct host){.name = self->host};
		add_links(&host->links, ranks.ranks[i]);
		host->count++;
		host->sums.cache_hits += self->cache_hits;
		host->sums.cache_misses += self->cache_misses;
		host->sums.unexpected_bytes += self->unexpected_bytes;
	}
	group_clear(&ranks);
	return hosts;
}

static void hosts_free(struct hosts *hosts)
{
	for (size_t i = 0; i < hosts->count; i++)
		free(hosts->all[i].links.all);
	free(hosts->all);
}

static struct phrase amount_of(double count)
{
	const char *prefix = " kMGTPE";
	struct phrase phrase = {""};

	for (; count >= 999.5; prefix++)
		count /= 1000;
	ADD(&phrase, *prefix == ' ' ? "%.0f" : "%.3g%c", count, *prefix);
	return phrase;
}

static struct phrase rate_of(uint64_t now, uint64_t before, double seconds)
{
	/* A sum falls when a process ends. */
	return seconds > 0 && now >= before ? amount_of((double)(now - before) / seconds)
					    : (struct phrase){"-"};
}

static void print_link(const char *host, const struct braid_link_note *link,
		       const struct braid_link_note *before, double seconds)
{
	struct braid_link_stats old = before ? before->stats : (struct braid_link_stats){0};
	struct phrase round_trip = {""};

	ADD(&round_trip, link->round_trip_ns ? "%.1f us" : "-", (double)link->round_trip_ns / 1e3);
	text_line(stdout, "%-12s %-4s %-10s %8s %7s %10s %7s %7s %11s %9" PRIu64 "%s", host,
		  link->link, *link->rail ? link->rail : "-",
		  amount_of((double)link->stats.messages).text,
		  amount_of((double)link->stats.bytes).text,
		  rate_of(link->stats.messages, old.messages, seconds).text,
		  rate_of(link->stats.bytes, old.bytes, seconds).text,
		  amount_of((double)link->stats.resends).text, round_trip.text, link->failovers,
		  link->is_down ? "  down" : "");
}

static void print_table(const struct jobs *jobs, const struct jobs *earlier, double seconds)
{
	struct hosts hosts = hosts_in(jobs), before = hosts_in(earlier);
	size_t old = 0;

	printf("%-12s %-4s %-10s %8s %7s %10s %7s %7s %11s %9s\n", "host", "link", "rail",
	       "messages", "bytes", "messages/s", "bytes/s", "resends", "round trip", "failovers");
	for (const struct host *host = hosts.all; host != hosts.all + hosts.count; host++) {
		while (old < before.count && strverscmp(before.all[old].name, host->name) < 0)
			old++;

		bool was_there = old < before.count && !strcmp(before.all[old].name, host->name);
		for (size_t i = 0; i < host->links.count; i++)
			print_link(host->name, &host->links.all[i],
				   was_there
					   ? find_link(&before.all[old].links, &host->links.all[i])
					   : NULL,
				   was_there ? seconds : 0);
	}
	printf("\n%-12s %9s %10s %12s %16s\n", "host", "processes", "cache hits", "cache misses",
	       "unexpected bytes");
	for (const struct host *host = hosts.all; host != hosts.all + hosts.count; host++)
		text_line(stdout, "%-12s %9zu %10s %12s %16s", host->name, host->count,
			  amount_of((double)host->sums.cache_hits).text,
			  amount_of((double)host->sums.cache_misses).text,
			  amount_of((double)host->sums.unexpected_bytes).text);
	if (hosts.silent_count)
		printf("%zu did not answer; braid-info --job says why.\n", hosts.silent_count);
	hosts_free(&hosts);
	hosts_free(&before);
}

void print_counters(const struct jobs *jobs, const struct jobs *earlier, double seconds)
{
	if (prints_json)
		print_json(jobs);
	else
		print_table(jobs, earlier, seconds);
}
