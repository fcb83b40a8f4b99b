#include "base/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/host.h"
#include "base/log.h"
#include "base/site.h"

#define SEPARATORS ",; \t\r\n"
/* Job scripts and module files leave quotes and line ends around values. */
#define PADDING " \t\r\n\"'"
#define TRUTHS "1, 0, yes, no, true, false, on or off"
#define RC_MAX_LIMIT 65536
#define TIMEOUT_LIMIT_NS (BRAID_SECOND * 3600 * 24 * 365)

struct word {
	const char *text;
	uint64_t value;
};

/* `words` ends with a NULL text. */
static bool find_word(const struct word *words, const char *text, uint64_t *value)
{
	for (; words->text; words++) {
		if (!strcasecmp(words->text, text)) {
			*value = words->value;
			return true;
		}
	}
	return false;
}

/* A decimal number and a unit. strtod would follow the application's locale. */
static bool parse_quantity(const char *text, const struct word *units, double *quantity)
{
	double number = 0, scale = 1;
	bool has_digit = false, has_point = false;
	uint64_t unit;

	for (text += *text == '+'; isdigit((unsigned char)*text) || (*text == '.' && !has_point);
	     text++) {
		if (*text == '.') {
			has_point = true;
			continue;
		}
		has_digit = true;
		number = 10 * number + (*text - '0');
		scale *= has_point ? 10 : 1;
	}
	if (!has_digit || !find_word(units, text + strspn(text, " \t"), &unit))
		return false;
	*quantity = number * (double)unit / scale;
	return true;
}

static bool parse_links(char *text, struct braid_settings *settings)
{
	static const struct word links[] = {
		{"shm", BRAID_LINK_SHM},
		{"ud", BRAID_LINK_UD},
		{"rc", BRAID_LINK_RC | BRAID_LINK_UD},
		{"udp", BRAID_LINK_UDP},
		{"all", BRAID_LINK_SHM | BRAID_LINK_UD | BRAID_LINK_RC | BRAID_LINK_UDP},
		{0},
	};
	uint64_t link;

	for (char *item; (item = strtok_r(text, SEPARATORS, &text));) {
		if (!find_word(links, item, &link))
			return false;
		settings->links |= link;
	}
	return settings->links;
}

static bool parse_rail(char *item, struct braid_rail_pattern *pattern)
{
	static const struct word no_unit[] = {{"", 1}, {0}};
	char *slash = strchr(item, '/');
	double bits;

	if (strlen(item) >= sizeof(pattern->text) || strchr(item, '^'))
		return false;
	snprintf(pattern->text, sizeof(pattern->text), "%s", item);
	if (slash)
		*slash = '\0';
	pattern->is_subnet = braid_ip_parse(item, &pattern->subnet);
	pattern->subnet_bits = BRAID_IP_BITS;
	if (!slash)
		return true;
	if (!pattern->is_subnet || strchr(slash + 1, '.') ||
	    !parse_quantity(slash + 1, no_unit, &bits))
		return false;
	bits += strchr(item, ':') ? 0 : 8 * BRAID_IPV4_OFFSET;
	if (bits > BRAID_IP_BITS)
		return false;
	pattern->subnet_bits = (unsigned)bits;
	return true;
}

static bool parse_rails(char *text, struct braid_settings *settings)
{
	if (!strcasecmp(text, "all"))
		return true;
	settings->rails_are_excluded = *text == '^';
	for (char *item; (item = strtok_r(text, SEPARATORS, &text));) {
		item += settings->rails_are_excluded && *item == '^';
		if (!*item)
			continue;
		if (settings->rail_count == BRAID_RAIL_PATTERN_MAX ||
		    !parse_rail(item, &settings->rails[settings->rail_count++]))
			return false;
	}
	return settings->rail_count;
}

static bool parse_rc_max(char *text, struct braid_settings *settings)
{
	static const struct word units[] = {{"", 1}, {"k", 1024}, {"ki", 1024}, {0}};
	double count;

	/* "1.000" is a thousand to some and one to others. */
	if (strchr(text, '.') || !parse_quantity(text, units, &count) || count > RC_MAX_LIMIT)
		return false;
	settings->rc_max = (unsigned)count;
	return true;
}

static bool parse_timeout(char *text, struct braid_settings *settings)
{
	static const struct word units[] = {
		{"", BRAID_SECOND},	    {"ms", BRAID_MS},
		{"s", BRAID_SECOND},	    {"sec", BRAID_SECOND},
		{"seconds", BRAID_SECOND},  {"m", 60 * BRAID_SECOND},
		{"min", 60 * BRAID_SECOND}, {"minutes", 60 * BRAID_SECOND},
		{"h", 3600 * BRAID_SECOND}, {0},
	};
	double ns;

	if (!parse_quantity(text, units, &ns) || ns < 100 * BRAID_MS || ns > TIMEOUT_LIMIT_NS)
		return false;
	settings->timeout_ns = (uint64_t)ns;
	return true;
}

static bool parse_truth(const char *text, bool *truth)
{
	static const struct word answers[] = {
		{"1", true},	  {"yes", true},  {"y", true},	 {"true", true},
		{"on", true},	  {"0", false},	  {"no", false}, {"n", false},
		{"false", false}, {"off", false}, {0},
	};
	uint64_t answer;

	if (!find_word(answers, text, &answer))
		return false;
	*truth = answer;
	return true;
}

static bool parse_stats(char *text, struct braid_settings *settings)
{
	return parse_truth(text, &settings->prints_stats);
}

static bool parse_announce(char *text, struct braid_settings *settings)
{
	return parse_truth(text, &settings->announces);
}

static bool parse_log_file(char *text, struct braid_settings *settings)
{
	if (!strcasecmp(text, "stderr"))
		return true;
	for (const char *at = text; (at = strchr(at, '%')); at += 2)
		if (!at[1] || !strchr("hrjp%", at[1]))
			return false;
	return snprintf(settings->log_file, BRAID_LOG_FILE_SIZE, "%s", text) < BRAID_LOG_FILE_SIZE;
}

static bool parse_gpu(char *text, struct braid_settings *settings)
{
	return parse_truth(text, &settings->takes_gpu_memory);
}

static bool parse_pmix(char *text, struct braid_settings *settings)
{
	return parse_truth(text, &settings->joins_pmix);
}

/* Decimal, or hexadecimal after 0x. A leading 0 does not mean octal. */
static bool parse_whole(const char *text, uint64_t limit, uint64_t *value)
{
	bool is_hex = !strncasecmp(text, "0x", 2);
	const char *digits = text + (is_hex ? 2 : *text == '+');
	size_t length = strspn(digits, is_hex ? "0123456789abcdefABCDEF" : "0123456789");

	*value = strtoull(digits, NULL, is_hex ? 16 : 10);
	return length && !digits[length] && *value <= limit;
}

/* Tools print partition keys in hexadecimal, often bare, so "8001" cannot be taken as decimal. */
static bool parse_pkey(char *text, struct braid_settings *settings)
{
	char hex[16];
	uint64_t pkey;

	if (!strcasecmp(text, "auto"))
		return true;
	snprintf(hex, sizeof(hex), "0x%s", text);
	if (strlen(text) > 6 ||
	    !parse_whole(strlen(text) == 4 && !strpbrk(text, "xX") ? hex : text, UINT16_MAX, &pkey))
		return false;
	settings->pkey = pkey & 0x7fff;
	return settings->pkey;
}

static bool parse_service_level(char *text, struct braid_settings *settings)
{
	uint64_t level;

	if (!parse_whole(text, 15, &level))
		return false;
	settings->service_level = level;
	return true;
}

static bool parse_traffic_class(char *text, struct braid_settings *settings)
{
	bool is_dscp = !strncasecmp(text, "dscp", 4);
	uint64_t value;

	settings->traffic_class = BRAID_AUTO_CLASS;
	if (!strcasecmp(text, "auto"))
		return true;
	if (!parse_whole(is_dscp ? text + 4 + strspn(text + 4, " =:") : text,
			 is_dscp ? 63 : UINT8_MAX, &value))
		return false;
	settings->traffic_class = (int)(is_dscp ? value << 2 : value);
	return true;
}

/* Firewalls write a range with a dash or a colon, and documents with an en dash. */
static bool parse_ports(char *text, struct braid_settings *settings)
{
	static const char dashes[] = "-:. \t\xe2\x80\x93";
	char *end = text + strcspn(text, dashes), *rest = end + strspn(end, dashes);
	bool is_range = *end;
	uint64_t first, last;

	if (!strcasecmp(text, "any"))
		return true;
	/* Two numbers with only a space between them may be meant as a list. */
	if (is_range && end + strspn(end, " \t") == rest)
		return false;
	*end = '\0';
	if (!parse_whole(text, UINT16_MAX, &first) ||
	    !parse_whole(is_range ? rest : text, UINT16_MAX, &last) || !first || last < first)
		return false;
	settings->first_port = first;
	settings->port_count = last - first + 1;
	return true;
}

static bool parse_gid(char *text, struct braid_settings *settings)
{
	static const struct word roce_versions[] = {
		{"v1", 1}, {"rocev1", 1}, {"v2", 2}, {"rocev2", 2}, {0}};
	static const struct word ip_versions[] = {{"ipv4", 4}, {"ipv6", 6}, {0}};
	struct braid_gid_choice *choice = &settings->gid;
	struct braid_rail_pattern pattern;
	uint64_t value;

	if (!strcasecmp(text, "auto"))
		return true;
	for (char *item; (item = strtok_r(text, SEPARATORS, &text));) {
		if (!choice->has_index && parse_whole(item, UINT8_MAX, &value)) {
			choice->has_index = true;
			choice->index = value;
		} else if (!choice->roce_version && find_word(roce_versions, item, &value)) {
			choice->roce_version = value;
		} else if (!choice->ip_version && find_word(ip_versions, item, &value)) {
			choice->ip_version = value;
		} else if (!choice->subnet_bits && parse_rail(item, &pattern) &&
			   pattern.is_subnet) {
			choice->subnet = pattern.subnet;
			choice->subnet_bits = pattern.subnet_bits;
		} else {
			return false;
		}
	}
	return true;
}

static bool parse_cache_size(char *text, struct braid_settings *settings)
{
	static const struct word units[] = {
		{"", 1},
		{"b", 1},
		{"k", 1ULL << 10},
		{"kb", 1ULL << 10},
		{"kib", 1ULL << 10},
		{"m", 1ULL << 20},
		{"mb", 1ULL << 20},
		{"mib", 1ULL << 20},
		{"g", 1ULL << 30},
		{"gb", 1ULL << 30},
		{"gib", 1ULL << 30},
		{0},
	};
	double bytes;

	if (!strcasecmp(text, "off"))
		return true;
	if (!parse_quantity(text, units, &bytes) || bytes > (double)(1ULL << 50))
		return false;
	settings->cache_bytes = (uint64_t)bytes;
	return true;
}

static const struct braid_setting table[] = {
	{"LINKS", "all", "Links that may carry traffic", "a list from shm, ud, rc and udp, or all",
	 parse_links},
	{"RAILS", "all", "Rails to use",
	 "all, or a list of up to 32 devices (mlx5_0), ports (mlx5_0:1), interfaces (eth0) or subnets (10.1.0.0/16), with a leading ^ to exclude them",
	 parse_rails},
	{"RC_MAX", "128", "RC queue pairs per endpoint", "a whole number from 0 to 64K",
	 parse_rc_max},
	{"TIMEOUT", "300", "Time with no path to a peer before its operations fail",
	 "seconds, or a number with ms, s, min or h, from 0.1 s to a year", parse_timeout},
	{"PKEY", "auto", "The InfiniBand partition of all traffic",
	 "auto, or a partition key such as 0x8001", parse_pkey},
	{"SERVICE_LEVEL", "0", "The service level of all RDMA traffic",
	 "a whole number from 0 to 15", parse_service_level},
	{"TRAFFIC_CLASS", "auto", "The IP or GRH traffic class of all traffic",
	 "auto, a whole number from 0 to 255, or dscp and one from 0 to 63", parse_traffic_class},
	{"PORTS", "any", "The UDP ports on which to receive, for a firewall",
	 "any, or a range such as 50000-50500, from 1 to 65535", parse_ports},
	{"GID", "auto", "Which of a port's GIDs to use",
	 "auto, or a list of any of: v1 or v2, ipv4 or ipv6, a subnet, an index", parse_gid},
	{"CACHE_SIZE", "1G", "Memory that stays registered for later transfers",
	 "bytes, with K, M or G, or 0 to cache nothing", parse_cache_size},
	{"GPU", "0", "Take buffers that are on a GPU, instead of leaving them to the runtime",
	 TRUTHS, parse_gpu},
	{"PMIX", "0", "Join PMIx even if nothing else has, so that peers can name this rank",
	 TRUTHS, parse_pmix},
	{"STATS", "0", "Print each link's counters when an endpoint closes", TRUTHS, parse_stats},
	{"ANNOUNCE", "0", "Say once, at the start, which route, links and rails the job uses",
	 TRUTHS, parse_announce},
	{"LOG_FILE", "stderr", "Where braid's lines go",
	 "stderr, or a path of under 512 bytes, in which %h is the host, %r the rank, %j the job, %p the process and %% a percent sign",
	 parse_log_file},
};

_Static_assert(BRAID_COUNT(table) == BRAID_SETTING_COUNT, "each has its place");

const struct braid_setting *braid_setting_at(size_t index)
{
	return index < BRAID_COUNT(table) ? &table[index] : NULL;
}

size_t braid_setting_index(const char *name)
{
	size_t index = 0, prefix = strlen(BRAID_SETTING_PREFIX);

	name += strncasecmp(name, BRAID_SETTING_PREFIX, prefix) ? 0 : prefix;
	while (index < BRAID_COUNT(table) && strcasecmp(name, table[index].name) != 0)
		index++;
	return index;
}

static bool is_blank(const char *value)
{
	return !value || !value[strspn(value, PADDING)];
}

const char *braid_setting_value(size_t index, enum braid_origin *origin)
{
	char name[BRAID_NAME_SIZE];

	snprintf(name, sizeof(name), BRAID_SETTING_PREFIX "%s", table[index].name);

	const char *values[] = {[BRAID_FROM_DEFAULT] = table[index].fallback,
				[BRAID_FROM_SITE] = braid_site()->values[index].text,
				[BRAID_FROM_ENVIRONMENT] = getenv(name)};
	*origin = !is_blank(values[BRAID_FROM_ENVIRONMENT]) ? BRAID_FROM_ENVIRONMENT
		  : !is_blank(values[BRAID_FROM_SITE])	    ? BRAID_FROM_SITE
							    : BRAID_FROM_DEFAULT;
	return values[*origin];
}

static bool parse(size_t index, const char *value, struct braid_settings *settings)
{
	char text[BRAID_RAIL_PATTERN_MAX * (BRAID_NAME_SIZE + 2)];
	struct braid_given *given = &settings->given[index];

	value = is_blank(value) ? table[index].fallback : value + strspn(value, PADDING);

	size_t length = strlen(value);
	while (strchr(PADDING, value[length - 1]))
		length--;
	if (length >= sizeof(text))
		return false;
	snprintf(text, length + 1, "%s", value);
	braid_append(given->text, sizeof(given->text), "%s", text);
	return table[index].parse(text, settings);
}

/* Parses it into settings that have nothing else. */
static bool digest(size_t index, const char *value, uint64_t *result, char *complaint,
		   size_t capacity)
{
	struct braid_settings alone;

	memset(&alone, 0, sizeof(alone));
	if (parse(index, value, &alone)) {
		*result = braid_hash(BRAID_HASH_START, &alone,
				     offsetof(struct braid_settings, given));
		return true;
	}
	snprintf(complaint, capacity, BRAID_SETTING_PREFIX "%s=%.200s is not valid: it accepts %s",
		 table[index].name, value, table[index].accepts);
	return false;
}

bool braid_setting_accepts(size_t index, const char *value, char *complaint, size_t capacity)
{
	return digest(index, value, &(uint64_t){0}, complaint, capacity);
}

bool braid_given_is_default(const struct braid_settings *settings, size_t index)
{
	uint64_t usual;

	return digest(index, "", &usual, NULL, 0) && settings->given[index].digest == usual;
}

int braid_settings_read(struct braid_settings *settings, char *complaint, size_t capacity)
{
	memset(settings, 0, sizeof(*settings));
	if (*braid_site()->complaint) {
		*complaint = '\0';
		braid_append(complaint, capacity, "%s", braid_site()->complaint);
		return -EINVAL;
	}
	for (size_t i = 0; i < BRAID_COUNT(table); i++) {
		enum braid_origin origin;
		const char *value = braid_setting_value(i, &origin);

		if (!digest(i, value, &settings->given[i].digest, complaint, capacity))
			return -EINVAL;
		parse(i, value, settings);
		settings->given[i].origin = origin;
	}
	return 0;
}
