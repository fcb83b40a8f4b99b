/* The life of a context. */
#include <inttypes.h>

#include "base/log.h"
#include "base/output.h"
#include "core/internal.h"

static void print_gpu_stats(const struct braid_gpu_stats *stats)
{
	char fields[BRAID_TEXT_SIZE] = "";

	braid_append(fields, sizeof(fields),
		     "memory=gpu staged_bytes=%" PRIu64 " ipc_bytes=%" PRIu64 " ipc_opens=%" PRIu64,
		     (uint64_t)stats->staged_bytes, (uint64_t)stats->ipc_bytes,
		     (uint64_t)stats->ipc_opens);
	braid_output_line("stats", fields);
}

static void destroy(struct braid_context *context)
{
	braid_fork_unlist(&context->link);
	braid_inquiries_close(context);
	braid_cache_close(&context->shared.cache);
	if (context->shared.settings.prints_stats && braid_gpus_vendor(&context->shared.gpus))
		print_gpu_stats(braid_gpus_stats(&context->shared.gpus));
	braid_gpus_close(&context->shared.gpus);
	braid_rails_close(&context->shared.rails);
	braid_mr_table_destroy(&context->mrs);
	pthread_mutex_destroy(&context->mutex);
	free(context);
}

int braid_context_open(const struct braid_settings *settings, const char *device,
		       struct braid_context **opened)
{
	struct braid_context *context = braid_fork_allocate(sizeof(*context));

	if (!context)
		return -ENOMEM;
	pthread_mutex_init(&context->mutex, NULL);
	braid_list_init(&context->active);
	braid_list_init(&context->workers);
	braid_list_init(&context->endpoints);
	braid_list_init(&context->callers);
	if (braid_fork_list_context(context)) {
		free(context);
		return -ENOMEM;
	}

	struct braid_shared *shared = &context->shared;
	shared->settings = *settings;
	/* What RDMA puts in a buffer would pass for uninitialised. */
	if (braid_host_is_under_checker())
		shared->settings.links &= ~BRAID_LINK_RC;
	braid_rails_open(&shared->rails, &shared->settings, device);
	if (!device)
		braid_rails_warn_of_unmatched(&shared->rails);
	braid_cache_open(&shared->cache, shared->settings.cache_bytes, &shared->rails);
	braid_mr_table_init(&context->mrs);

	int error = braid_gpus_open(&shared->gpus, settings->takes_gpu_memory, &shared->rails);
	if (error) {
		destroy(context);
		return error;
	}
	context->progress_thread =
		braid_host_start_ticker(braid_progress_thread_tick, braid_take_caller, context);
	if (!context->progress_thread) {
		braid_notice("cannot start a thread; check `ulimit -u` and `ulimit -n`");
		destroy(context);
		return -ENOMEM;
	}
	*opened = context;
	return 0;
}

void braid_context_close(struct braid_context *context)
{
	BRAID_ASSERT(context->is_inherited || braid_list_is_empty(&context->workers));
	if (context->is_inherited)
		return;
	braid_host_stop_ticker(context->progress_thread);
	destroy(context);
}

bool braid_context_is_inherited(const struct braid_context *context)
{
	return context->is_inherited;
}

bool braid_takes_gpu_memory(const struct braid_settings *settings)
{
	return settings->takes_gpu_memory && braid_find_vendor(false);
}

void braid_locate(struct braid_context *context, struct braid_buffer *buffer)
{
	braid_gpus_locate(&context->shared.gpus, buffer);
}
