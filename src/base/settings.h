/* The FI_BRAID_* settings: their names, defaults, help and parsing. */
#ifndef BRAID_BASE_SETTINGS_H
#define BRAID_BASE_SETTINGS_H

#include "base/ip.h"

#define BRAID_NAME_SIZE 72 /* a verbs device name, a colon and a port */
#define BRAID_RAIL_PATTERN_MAX 32
#define BRAID_AUTO_CLASS (-1)
#define BRAID_LOG_FILE_SIZE 512
#define BRAID_SETTING_COUNT 15

enum braid_links {
	BRAID_LINK_SHM = 1,
	BRAID_LINK_UD = 2,
	BRAID_LINK_RC = 4,
	BRAID_LINK_UDP = 8,
};

/* One item of FI_BRAID_RAILS. */
struct braid_rail_pattern {
	char text[BRAID_NAME_SIZE];
	bool is_subnet;
	struct braid_ip subnet;
	unsigned subnet_bits;
};

/* FI_BRAID_GID. All zeroes allows any. */
struct braid_gid_choice {
	bool has_index;
	uint8_t index, roce_version, ip_version;
	struct braid_ip subnet;
	unsigned subnet_bits;
};

enum braid_origin {
	BRAID_FROM_DEFAULT,
	BRAID_FROM_SITE,
	BRAID_FROM_ENVIRONMENT
};

/* How one setting was given, by which those of ranks are compared. */
struct braid_given {
	uint64_t digest; /* of its meaning, however that was spelt */
	uint8_t origin;
	char text[87]; /* cut to fit */
};

struct braid_settings {
	unsigned links;
	unsigned rc_max;
	uint64_t timeout_ns;
	uint64_t cache_bytes;
	uint16_t pkey; /* without the membership bit; 0 to choose */
	uint8_t service_level;
	int traffic_class;		 /* or BRAID_AUTO_CLASS */
	uint16_t first_port, port_count; /* no ports: the kernel chooses */
	struct braid_gid_choice gid;
	bool takes_gpu_memory, joins_pmix, prints_stats, announces;
	bool rails_are_excluded;
	unsigned rail_count;
	struct braid_rail_pattern rails[BRAID_RAIL_PATTERN_MAX];
	char log_file[BRAID_LOG_FILE_SIZE];
	struct braid_given given[BRAID_SETTING_COUNT];
};

struct braid_setting {
	const char *name; /* without the prefix */
	const char *fallback;
	const char *purpose;
	const char *accepts;
	bool (*parse)(char *text, struct braid_settings *settings);
};

#define BRAID_SETTING_PREFIX "FI_BRAID_"

/* NULL past the last. */
BRAID_EXPORT const struct braid_setting *braid_setting_at(size_t index);
/* In any letter case, with or without the prefix. BRAID_SETTING_COUNT if there is none. */
size_t braid_setting_index(const char *name);
/* misspelling.c: prints a line for each variable that looks like a setting and is none. */
void braid_settings_warn_of_misspellings(void);
/* The same file: what to tell someone who has written a name that is none. */
struct braid_suggestion {
	char text[80];
} braid_settings_suggest(const char *name);

/* The text that counts for a setting: the environment's, the site file's or its default. */
const char *braid_setting_value(size_t index, enum braid_origin *origin);
bool braid_setting_accepts(size_t index, const char *value, char *complaint, size_t capacity);

/* Whether it means what its default does, wherever it came from. */
bool braid_given_is_default(const struct braid_settings *settings, size_t index);

/* On a bad value, gives -EINVAL and a complaint that names it and what is accepted. */
int braid_settings_read(struct braid_settings *settings, char *complaint, size_t capacity);

#endif
