/* Records, addresses and settings. What is accepted must also survive being written and reread. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "fabric/address.h"
#include "tests/fuzz/fuzz.h"
#include "wire/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int real_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
		     struct addrinfo **results) __asm__("__real_getaddrinfo");
int numeric_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
			struct addrinfo **results) __asm__("__wrap_getaddrinfo");

/* No made-up name may reach a name server. */
int numeric_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
			struct addrinfo **results)
{
	struct addrinfo numeric = *hints;

	numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
	return real_getaddrinfo(node, service, &numeric, results);
}

static void fuzz_record(const uint8_t *bytes, size_t size)
{
	uint8_t encoded[BRAID_RECORD_SIZE_MAX];
	struct braid_record record, again;
	struct braid_address address;
	char text[100] = "";

	if (braid_record_decode(&record, bytes, size))
		return;
	braid_record_describe(&record, text, sizeof(text));
	REQUIRE(!braid_record_decode(&again, encoded, braid_record_encode(&record, encoded)));
	REQUIRE(again.id == record.id && again.locator_count == record.locator_count);
	for (unsigned i = 0; i < record.locator_count; i++)
		REQUIRE(again.locators[i].mtu == record.locators[i].mtu &&
			!memcmp(&again.locators[i].ip, &record.locators[i].ip,
				sizeof(struct braid_ip)));
	braid_record_to_address(&record, &address);
	REQUIRE(!braid_record_decode(&again, &address, sizeof(address)) && again.id == record.id);
	REQUIRE(braid_node_tag(again.node) == braid_node_tag(record.node));
	REQUIRE(!record.job || (again.rank == record.rank && again.index == record.index));
}

static void fuzz_address(const uint8_t *bytes, size_t size)
{
	static const uint32_t formats[] = {BRAID_NATIVE_FORMAT, FI_SOCKADDR, FI_SOCKADDR_IN,
					   FI_SOCKADDR_IN6, FI_ADDR_STR};
	char written[BRAID_FORMATTED_SIZE_MAX];
	struct braid_contact contact, again;

	for (size_t i = 0; i < BRAID_COUNT(formats); i++) {
		size_t taken = size;

		if (braid_address_read(formats[i], bytes, &taken, &contact))
			continue;
		REQUIRE(taken <= size);
		if (!contact.has_bootstrap)
			continue;
		taken = braid_address_write(FI_ADDR_STR, &contact, written);
		REQUIRE(!braid_address_read(FI_ADDR_STR, written, &taken, &again));
		REQUIRE(again.bootstrap.port == contact.bootstrap.port);
	}
}

static void fuzz_settings(const uint8_t *bytes, size_t size)
{
	static const char *const names[] = {
		"FI_BRAID_LINKS",	  "FI_BRAID_RAILS",	    "FI_BRAID_RC_MAX",
		"FI_BRAID_TIMEOUT",	  "FI_BRAID_PKEY",	    "FI_BRAID_GID",
		"FI_BRAID_SERVICE_LEVEL", "FI_BRAID_TRAFFIC_CLASS", "FI_BRAID_CACHE_SIZE",
		"FI_BRAID_STATS",	  "FI_BRAID_PMIX",	    "FI_BRAID_LOG_FILE"};
	static char entry[4096];
	struct braid_settings settings;
	char complaint[200] = "";

	if (!size)
		return;

	/* setenv would keep a copy of every value for ever. */
	const char *name = names[*bytes % BRAID_COUNT(names)];
	*entry = '\0';
	braid_append(entry, sizeof(entry), "%s=", name);
	strncat(entry, (const char *)bytes + 1, braid_min(size - 1, sizeof(entry) / 2));
	putenv(entry);
	if (braid_settings_read(&settings, complaint, sizeof(complaint)))
		REQUIRE(strstr(complaint, name));
	else
		REQUIRE(settings.links && settings.timeout_ns && settings.service_level < 16 &&
			settings.rail_count <= BRAID_RAIL_PATTERN_MAX);
	unsetenv(name);
}

static void fuzz_notes(const uint8_t *bytes, size_t size)
{
	struct iovec rest = {(void *)bytes, size};
	struct braid_notes notes = {0};
	struct braid_note note;

	while (braid_note_read(&rest, &note))
		braid_notes_add(&notes, note);
	REQUIRE(braid_notes_front(&notes, SIZE_MAX).iov_len == size - rest.iov_len);
	braid_notes_clear(&notes);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static void (*const parsers[])(const uint8_t *, size_t) = {
		fuzz_frames, fuzz_record,   fuzz_address, fuzz_settings,
		fuzz_ports,  fuzz_greeting, fuzz_notes};

	if (size)
		parsers[*bytes % BRAID_COUNT(parsers)](bytes + 1, size - 1);
	return 0;
}
