/*
 * Publishes and fetches endpoint records through the launcher's PMIx server. A record is opaque
 * here and is named by a rank and the index of the endpoint within that rank. Nothing in this
 * interface calls a fence or waits for another rank. Any thread may call it.
 */
#ifndef BRAID_PMIX_CLIENT_H
#define BRAID_PMIX_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct braid_job {
	uint32_t hash; /* of the namespace; never 0 */
	uint32_t rank;
	uint32_t size;
};

/* Gives all but the size, without joining. False if no PMIx launcher started this process. */
bool braid_pmix_identify(struct braid_job *job);
/* Whether anything in this process, such as an MPI runtime, is a client of PMIx. */
bool braid_pmix_is_in_use(void);
/* Becomes a client, publishes what was put until now, and describes the job. */
bool braid_pmix_join(struct braid_job *job);
bool braid_pmix_has_joined(void);
/* 0 unless it has. */
uint32_t braid_pmix_job_size(void);
/* After a join. Empty if the launcher does not tell. */
void braid_pmix_host_of(uint32_t rank, char *name, size_t size);
/* That of the library, or NULL if there is none. It needs no launcher. */
const char *braid_pmix_version(void);
/* Called once, when the provider is unloaded. */
void braid_pmix_leave(void);

/* 0 for the first endpoint that this process enables, then 1, and so on. */
uint32_t braid_pmix_next_index(void);
/* Before a join, the record is only kept. If it cannot be published, the user is told. */
void braid_pmix_put(uint32_t index, const void *record, size_t size);
/* The endpoint is closing, and the runtime may soon finalise PMIx. Waits for a second at most. */
void braid_pmix_retire(uint32_t index);
/* Releases records that were put while an MPI runtime might still be starting. Cheap if none. */
void braid_pmix_commit(void);

/*
 * One attempt to get a record, after a join. `refresh` bypasses PMIx's memory of an earlier miss.
 */
struct braid_pmix_fetch;
struct braid_pmix_fetch *braid_pmix_start_fetch(uint32_t rank, uint32_t index, bool refresh);
/* The record's size, -EAGAIN while the attempt runs, or -ENODATA if it found nothing. */
ssize_t braid_pmix_fetch_result(struct braid_pmix_fetch *fetch, void *record, size_t capacity);
/* Allowed while the attempt still runs. */
void braid_pmix_end_fetch(struct braid_pmix_fetch *fetch);

#endif
