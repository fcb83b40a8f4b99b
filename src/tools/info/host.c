/* Tries each thing that braid needs of its host, and gives the remedy where it fails. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fingerprint.h"
#include "base/host.h"
#include "link/socket.h"
#include "memory/cache.h"
#include "memory/crossover.h"
#include "memory/watch.h"
#include "ompi/choice.h"
#include "pmix/client.h"
#include "tools/info/info.h"

/* For each NIC: the queues of two endpoints at full size, and as much again for the cache. */
#define AMPLE_LOCKED_BYTES (64 * BRAID_MIB)

/* A feature with no remedy is usable. */
struct verdict {
	char *finding;
	const char *remedy;
};

static struct verdict try_provider(void)
{
	struct fi_info *hints = fi_allocinfo(), *info = NULL;
	const char *directory = command_provider_directory();

	if (!hints || !(hints->fabric_attr->prov_name = strdup("braid")))
		errx(EXIT_FAILURE, "out of memory");

	bool is_found = !fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info);
	fi_freeinfo(info);
	fi_freeinfo(hints);
	if (is_found)
		return (struct verdict){command_format("libfabric %u.%u finds braid",
						       FI_MAJOR(fi_version()),
						       FI_MINOR(fi_version())),
					NULL};
	/* The provider would have warned of these, had it been loaded. */
	braid_settings_warn_of_misspellings();
	if (!directory)
		return (struct verdict){command_format("libbraid-fi.so is missing"),
					"install braid again"};
	/* That is how a prefix is meant to work, and no fault. */
	return (struct verdict){
		command_format(
			"it is in %s, where braid-run or FI_PROVIDER_PATH shows it to libfabric",
			directory),
		NULL};
}

/* Empty if there is no Open MPI in PATH. */
static void find_libmpi(char path[PATH_MAX])
{
	/* NOLINTNEXTLINE(cert-env33-c): the command is a constant. */
	FILE *answer = popen("ldd \"$(command -v ompi_info)\" 2>/dev/null | grep libmpi.so", "re");

	if (!answer || fscanf(answer, "%*s => %4000s", path) != 1)
		*path = '\0';
	if (answer)
		pclose(answer);
}

static struct verdict try_components(void)
{
	char library[PATH_MAX], fingerprint[BRAID_FINGERPRINT_SIZE];
	const char *chooser = command_chooser_directory();

	find_libmpi(library);
	if (!braid_fingerprint(library, fingerprint))
		return (struct verdict){command_format("there is no Open MPI in PATH to need them"),
					NULL};

	char *file =
		command_format("%s/%s/" BRAID_COMPONENTS_FILE, chooser ? chooser : "", fingerprint);
	bool fits = chooser && !access(file, R_OK);
	free(file);
	if (fits)
		return (struct verdict){command_format("%s gets braid's own PML and OSC", library),
					NULL};
	return (struct verdict){
		command_format(
			"none were built for %s, so it takes the slower route through libfabric",
			library),
		"configure braid with --with-openmpi=PREFIX, and for Open MPI 5 --with-openmpi-source=DIRECTORY"};
}

static struct verdict try_memlock(const struct braid_rails *rails)
{
	uint64_t allowed = braid_host_lockable_bytes();

	if (allowed == UINT64_MAX)
		return (struct verdict){command_format("no limit"), NULL};
	if (allowed >= AMPLE_LOCKED_BYTES * rails->nic_count)
		return (struct verdict){
			command_format(
				"%llu KiB%s", (unsigned long long)(allowed / BRAID_KIB),
				rails->nic_count ? "" : ", of which braid needs none without RDMA"),
			NULL};
	return (struct verdict){
		command_format("%llu KiB, so queues shrink and large messages may be copied; "
			       "below 2048 KiB, RDMA may not start",
			       (unsigned long long)(allowed / BRAID_KIB)),
		"set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity for slurmd"};
}

/* Linux caps the request silently, and then doubles it to allow for its own overhead. */
static struct verdict try_socket_buffer(void)
{
	int file = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), granted = 0;

	if (file < 0)
		return (struct verdict){command_format("no UDP socket can be opened"),
					"allow IPv4 sockets"};
	setsockopt(file, SOL_SOCKET, SO_RCVBUF, &(int){BRAID_SOCKET_BUFFER_SIZE}, sizeof(int));
	getsockopt(file, SOL_SOCKET, SO_RCVBUF, &granted, &(socklen_t){sizeof(granted)});
	close(file);
	if (granted / 2 >= (int)BRAID_SOCKET_BUFFER_SIZE)
		return (struct verdict){command_format("%d KiB", granted / 2 / (int)BRAID_KIB),
					NULL};
	return (struct verdict){
		command_format(
			"net.core.rmem_max is %d, so UDP is slow where a round trip is long or senders are many",
			granted / 2),
		"set net.core.rmem_max and net.core.wmem_max to 4194304"};
}

static struct verdict try_pmix(void)
{
	const char *version = braid_pmix_version();

	if (version)
		return (struct verdict){command_format("%.*s", (int)strcspn(version, "("), version),
					NULL};
	return (struct verdict){
		command_format(
			"libpmix.so.2 cannot be loaded, so peers learn each other's rails in-band"),
		"install libpmix2 (Debian) or pmix (RPM)"};
}

/* A child has no more right to read its parent than a rank has, once admitted, to read another. */
static struct verdict try_cross_process_copy(void)
{
	static const char original = 'b';
	int status = -1;

	prctl(PR_SET_PTRACER, getpid());

	pid_t child = fork();
	if (child == 0)
		_exit(process_vm_readv(getppid(), &(struct iovec){&(char){0}, 1}, 1,
				       &(struct iovec){(void *)&original, 1}, 1, 0) != 1);
	/* Ends: the child makes one call. */
	if (child > 0 && waitpid(child, &status, 0) == child && !status)
		return (struct verdict){command_format("large messages on a host are copied once"),
					NULL};
	return (struct verdict){
		command_format(
			"process_vm_readv is denied, so large messages on a host are copied twice"),
		"set kernel.yama.ptrace_scope to 1 or 0, or allow the call in the container's seccomp profile"};
}

static struct verdict try_cache(const struct braid_settings *settings,
				const struct braid_rails *rails)
{
	static const struct {
		const char *cause, *remedy;
	} problems[] = {
		[BRAID_WATCH_IS_DENIED] = {"userfaultfd is denied",
					   "allow the call in the container's seccomp profile"},
		[BRAID_WATCH_NEEDS_KERNEL] =
			{"this kernel's userfaultfd is too old",
			 "use Linux 5.13 or later, such as Enterprise Linux 9's"},
		[BRAID_WATCH_NEEDS_PROTECTION] = {"this kernel's userfaultfd cannot write-protect",
						  "use Linux 5.13 or later; on arm64, 6.10"}};
	const char *cause = NULL, *remedy = NULL;

	if (!settings->cache_bytes) {
		cause = "it is turned off";
		remedy = "unset FI_BRAID_CACHE_SIZE";
	} else if (rails->nic_count && !braid_cache_survives_fork()) {
		cause = "registered pages are hidden from a child of fork";
		remedy = problems[BRAID_WATCH_NEEDS_KERNEL].remedy;
	} else {
		cause = problems[braid_watch_state()].cause;
		remedy = problems[braid_watch_state()].remedy;
	}
	if (!cause)
		return (struct verdict){command_format("userfaultfd keeps it current"), NULL};
	return (struct verdict){
		command_format(
			"%s, so messages of up to %zu KiB may be copied, and larger ones are registered each time",
			cause, BRAID_CROSSOVER_MAX / BRAID_KIB),
		remedy};
}

static void print_verdict(const char *key, const char *title, struct verdict verdict)
{
	if (prints_json) {
		json_open(key, '{');
		json_truth("is_usable", !verdict.remedy);
		json_text("finding", verdict.finding);
		json_text("remedy", verdict.remedy);
		json_close('}');
	} else {
		printf("  %-19s %-3s  %s\n", title, verdict.remedy ? "no" : "yes", verdict.finding);
		if (verdict.remedy)
			printf("  %-24s remedy: %s\n", "", verdict.remedy);
	}
	free(verdict.finding);
}

void print_host_features(const struct braid_settings *settings, const struct braid_rails *rails)
{
	if (prints_json)
		json_open("features", '{');
	else
		puts("\nUsable on this host");
	print_verdict("provider", "provider", try_provider());
	print_verdict("openmpi_components", "Open MPI components", try_components());
	print_verdict("memlock", "memlock", try_memlock(rails));
	print_verdict("udp_buffers", "UDP buffers", try_socket_buffer());
	print_verdict("pmix", "PMIx", try_pmix());
	print_verdict("cross_process_copy", "cross-process copy", try_cross_process_copy());
	print_verdict("registration_cache", "registration cache", try_cache(settings, rails));
	if (prints_json)
		json_close('}');
}
