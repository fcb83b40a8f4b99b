/* The provider as a guest in someone else's process. */
#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/provider/support/operation.h"

static const char *map_provider(void)
{
	int file = openat(open(provider_directory(), O_DIRECTORY), "libbraid-fi.so", O_RDONLY);
	struct stat status;

	CHECK(file >= 0 && fstat(file, &status) == 0);
	const char *image = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	CHECK(image != MAP_FAILED);
	return image;
}

static void exports_only_its_entry_point(void)
{
	const char *image = map_provider();
	const ElfW(Ehdr) *header = (const void *)image;
	const ElfW(Shdr) *sections = (const void *)(image + header->e_shoff), *table = sections;
	int exported = 0;

	while (table->sh_type != SHT_DYNSYM)
		CHECK(++table < sections + header->e_shnum);
	const ElfW(Sym) *symbols = (const void *)(image + table->sh_offset);
	for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
		const char *name = image + sections[table->sh_link].sh_offset + symbols[i].st_name;

		/* A PMIx that is linked in could be a second copy beside the launcher's. */
		CHECK(strncmp(name, "PMIx_", 5) != 0);
		if (symbols[i].st_shndx == SHN_UNDEF ||
		    ELF64_ST_BIND(symbols[i].st_info) == STB_LOCAL)
			continue;
		if (strcmp(name, "fi_prov_ini") != 0)
			tap_fail(__FILE__, __LINE__, "%s is exported", name);
		exported++;
	}
	CHECK_EQ(exported, 1);
}

static int count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void use_link(const char *link)
{
	forget_closed();
	link_under_test = link;
	setenv("FI_BRAID_LINKS", link, true);
	open_pair();
	transfer(sender, (struct message){.size = LARGE_SIZE});
}

/* What libfabric itself sets up on its first call is not the provider's doing. */
static void start_libfabric(void)
{
	struct fi_info *info;

	CHECK_EQ(fi_getinfo(API_VERSION, NULL, NULL, 0, NULL, &info), 0);
	fi_freeinfo(info);
}

static void leaves_no_descriptor_or_thread(void)
{
	start_libfabric();
	int descriptors = count_entries("/proc/self/fd"),
	    threads = count_entries("/proc/self/task");

	use_link("shm");
	close_all();
	use_link("udp");
	close_all();
	CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
	/* A thread stays listed for a moment after it is joined. */
	for (double deadline = seconds_now() + HANG_LIMIT_S;
	     count_entries("/proc/self/task") != threads;)
		keep_waiting(deadline);
}

static void installs_no_signal_handler(void)
{
	struct sigaction before[NSIG] = {0}, after;

	start_libfabric();
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &before[number]);
	use_link("shm");
	for (int number = 1; number < NSIG; number++)
		if (sigaction(number, NULL, &after) == 0)
			CHECK(after.sa_handler == before[number].sa_handler);
	close_all();
}

const struct tap_test library_tests[] = {
	TAP_TEST(exports_only_its_entry_point),
	TAP_TEST(leaves_no_descriptor_or_thread),
	TAP_TEST(installs_no_signal_handler),
	{0},
};
