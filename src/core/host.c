/* What a front end may ask of the host and the job before it has a context. */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/output.h"
#include "core/internal.h"
#include "link/socket.h"
#include "pmix/client.h"

/* Runtimes ask many times in a row, and each look opens every device. */
#define MEMORY_NS BRAID_SECOND

int braid_read_settings(struct braid_settings *settings)
{
	static pthread_once_t first_reading = PTHREAD_ONCE_INIT;
	static _Atomic uint64_t last_complaint;
	char complaint[4 * BRAID_TEXT_SIZE];
	int error = braid_settings_read(settings, complaint, sizeof(complaint));
	uint64_t digest = error ? braid_hash(BRAID_HASH_START, complaint, strlen(complaint)) : 0;

	braid_output_to(error ? "" : settings->log_file);
	pthread_once(&first_reading, braid_settings_warn_of_misspellings);
	if (atomic_exchange(&last_complaint, digest) != digest && error)
		braid_notice("%s", complaint);
	return error;
}

static bool find_on_pci(const struct ibv_device *device, unsigned numbers[4])
{
	char link[IBV_SYSFS_PATH_MAX + sizeof("/device")], path[PATH_MAX], *at;

	snprintf(link, sizeof(link), "%s/device", device->ibdev_path);
	if (!realpath(link, path))
		return false;
	/* The last part of the path is as in 0000:3b:00.1. */
	at = strrchr(path, '/');
	for (unsigned i = 0; i < 4; i++) {
		numbers[i] = strtoul(at + 1, &at, 16);
		if (*at != "::."[i])
			return false;
	}
	return true;
}

static void describe(const struct braid_rail *rail, struct braid_survey *survey)
{
	const struct ibv_device_attr *limits = &rail->nic->limits;

	*survey =
		(struct braid_survey){.has_nic = true,
				      .is_infiniband = rail->locator.kind == BRAID_RAIL_INFINIBAND,
				      .vendor = limits->vendor_id,
				      .part = limits->vendor_part_id,
				      .version = limits->hw_ver,
				      .ip = rail->locator.ip,
				      .mtu = rail->locator.mtu,
				      .bits_per_second = rail->bits_per_second};
	braid_append(survey->name, sizeof(survey->name), "%s", rail->nic->name);
	braid_append(survey->firmware, sizeof(survey->firmware), "%.63s", limits->fw_ver);
	survey->is_on_pci = find_on_pci(rail->nic->context->device, survey->pci);
}

static int look(const struct braid_settings *settings, const char *device,
		struct braid_survey *survey)
{
	struct {
		struct braid_rails rails;
		struct braid_rail_view view;
	} *found = malloc(sizeof(*found));

	if (!found)
		return -ENOMEM;
	braid_rails_survey(&found->rails, settings, device, NULL);
	found->view.count = found->rails.count;
	memcpy(found->view.rails, found->rails.rails, sizeof(found->view.rails));
	survey->has_nic = false;
	if (found->view.count && found->view.rails->nic && found->view.rails->is_up)
		describe(found->view.rails, survey);
	survey->datagram_size_max = braid_datagram_size_max(braid_datagram_frame_max(&found->view));
	braid_rails_close(&found->rails);
	free(found);
	return 0;
}

int braid_survey(const struct braid_settings *settings, const char *device,
		 struct braid_survey *survey)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static uint64_t last_question, looked_at_ns;
	static struct braid_survey last;
	uint64_t question = braid_hash(braid_host_node_hash() + braid_host_local_rank(), settings,
				       sizeof(*settings));
	int error = 0;

	question = braid_hash(question, device, device ? strlen(device) : 0);
	pthread_mutex_lock(&mutex);
	if (question != last_question || braid_host_now_ns() - looked_at_ns > MEMORY_NS) {
		error = look(settings, device, &last);
		last_question = error ? 0 : question;
		looked_at_ns = braid_host_now_ns();
	}
	*survey = last;
	pthread_mutex_unlock(&mutex);
	return error;
}

bool braid_is_own_ip(const struct braid_ip *ip)
{
	static const struct braid_settings plain;
	int probe = braid_socket_open(ip, &(uint16_t){0}, &plain);

	if (probe >= 0)
		close(probe);
	return probe >= 0;
}

struct braid_ip braid_own_ip(const struct braid_ip *to, bool is_v4)
{
	struct braid_ip source;

	return to && braid_socket_find_source(to, &source) ? source
							   : braid_interface_main_ip(is_v4);
}

bool braid_join_job(uint32_t *job, uint32_t *rank_count)
{
	struct braid_job joined = {0};
	bool has_joined = braid_pmix_join(&joined);

	*job = joined.hash;
	*rank_count = joined.size;
	return has_joined;
}

void braid_publish(void)
{
	braid_pmix_commit();
}

void braid_leave_job(void)
{
	braid_pmix_leave();
}
