/* Opens and closes a rank's libfabric objects, and fills its address vector. */
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/driver/operation.h"

#define API_VERSION FI_VERSION(1, 17)
#define ORDERS \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | \
	 FI_ORDER_ATOMIC_WAW)

struct fi_provider *fi_prov_ini(void);

/* Ranks share one environment, which is safe because none gives way while it opens a domain. */
static void apply_setting(const char *name, const char *value)
{
	setenv(name, value ? value : "", 1);
}

struct fi_provider *sim_provider(void)
{
	static struct fi_provider *provider;

	if (!provider)
		provider = fi_prov_ini();
	return provider;
}

static void open_domain(struct sim_rank *me)
{
	struct fi_provider *provider = sim_provider();
	struct fi_info *hints = fi_allocinfo();
	char port[8];

	apply_setting("FI_BRAID_LINKS", me->links);
	apply_setting("FI_BRAID_RAILS", me->rails);
	apply_setting("FI_BRAID_RC_MAX", me->rc_max);
	apply_setting("FI_BRAID_TIMEOUT", me->timeout);
	apply_setting("FI_BRAID_PKEY", me->pkey);
	apply_setting("FI_BRAID_SERVICE_LEVEL", me->service_level);
	apply_setting("FI_BRAID_TRAFFIC_CLASS", me->traffic_class);
	apply_setting("FI_BRAID_GID", me->gid);
	apply_setting("FI_BRAID_CACHE_SIZE", me->cache_size);
	apply_setting("FI_BRAID_PORTS", me->ports);
	apply_setting("FI_BRAID_GPU", sim_uses_gpu() ? "1" : NULL);
	apply_setting("FI_BRAID_STATS", "1");

	SIM_REQUIRE(hints, "out of memory");
	hints->caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_RMA | FI_ATOMIC |
		      FI_FENCE | (me->reports_sources ? FI_SOURCE : 0) |
		      (me->counter_count > SIM_TALLY_REMOTE_WRITE ? FI_RMA_EVENT : 0);
	hints->domain_attr->name = me->domain_name ? strdup(me->domain_name) : NULL;
	hints->ep_attr->auth_key = me->auth_key ? (uint8_t *)strdup(me->auth_key) : NULL;
	hints->ep_attr->auth_key_size = me->auth_key ? strlen(me->auth_key) : 0;
	hints->addr_format = me->address_format;
	hints->domain_attr->mr_mode = me->mr_mode;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = me->type ? me->type : FI_EP_RDM;
	if (me->type == FI_EP_DGRAM)
		hints->caps = FI_MSG | FI_TAGGED;
	else
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = ORDERS;
	if (me->type == FI_EP_MSG)
		hints->caps &= ~FI_DIRECTED_RECV;
	if (sim_uses_gpu())
		hints->caps |= FI_HMEM;
	hints->domain_attr->threading =
		sim_one_in(4) && !me->has_one_thread ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	snprintf(port, sizeof(port), "%u", me->bootstrap_port);
	SIM_MUST(provider->getinfo(API_VERSION, me->bootstrap_node,
				   me->bootstrap_port ? port : NULL,
				   me->bootstrap_port ? FI_SOURCE : 0, hints, &me->info));
	fi_freeinfo(hints);
	/* libfabric frees the answer. */
	sim_self()->heap_bytes = 0;

	/* libfabric's core would fill in these versions. */
	me->info->fabric_attr->api_version = API_VERSION;
	SIM_MUST(provider->fabric(me->info->fabric_attr, &me->fabric, NULL));
	me->fabric->api_version = API_VERSION;
	SIM_MUST(fi_domain(me->fabric, me->info, &me->domain, NULL));
}

void sim_set_multi_receive_min(size_t size)
{
	SIM_MUST(fi_setopt(&sim_me()->rx_ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &size,
			   sizeof(size)));
}

static void call_from_another_thread(bool may_poll)
{
	struct sim_rank *me = sim_me();

	if (may_poll)
		fi_cq_read(me->cq, NULL, 0);
	else if (me->rx_ep)
		fi_cancel(&me->rx_ep->fid, me);
}

void sim_open_queues(void)
{
	struct sim_rank *me = sim_me();
	struct fi_av_attr av_attributes = {.type = sim_one_in(2) ? FI_AV_TABLE : FI_AV_MAP,
					   .rx_ctx_bits = SIM_CONTEXT_BITS};
	struct fi_cq_attr cq_attributes = {.format = FI_CQ_FORMAT_TAGGED,
					   .size = SIM_PICK(0, 4),
					   .wait_obj = me->waiting == SIM_POLLS ? FI_WAIT_NONE
										: FI_WAIT_FD};

	SIM_TRACE("opens an endpoint", 0);
	open_domain(me);
	SIM_MUST(fi_av_open(me->domain, &av_attributes, &me->av, NULL));
	SIM_MUST(fi_cq_open(me->domain, &cq_attributes, &me->cq, NULL));
	if (me->info->domain_attr->threading == FI_THREAD_SAFE)
		sim_self()->other_thread = call_from_another_thread;
	if (me->type == FI_EP_MSG)
		SIM_MUST(fi_eq_open(me->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC},
				    &me->eq, NULL));
}

static void open_contexts(struct sim_rank *me, struct fi_info *info)
{
	int last = (int)me->context_count - 1;

	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = me->context_count;
	SIM_MUST(fi_scalable_ep(me->domain, info, &me->scalable, NULL));
	SIM_MUST(fi_tx_context(me->scalable, last, NULL, &me->ep, NULL));
	SIM_MUST(fi_rx_context(me->scalable, last, NULL, &me->rx_ep, NULL));
}

void sim_open_endpoint(struct fi_info *info)
{
	struct sim_rank *me = sim_me();

	if (me->context_count) {
		open_contexts(me, info);
	} else {
		SIM_MUST(fi_endpoint(me->domain, info, &me->ep, NULL));
		me->rx_ep = me->ep;
	}
	SIM_MUST(fi_ep_bind(me->ep, me->eq ? &me->eq->fid : &me->av->fid, 0));
	SIM_MUST(fi_ep_bind(me->ep, &me->cq->fid, FI_TRANSMIT));
	SIM_MUST(fi_ep_bind(me->rx_ep, &me->cq->fid, FI_RECV));
	sim_counters_open();
	SIM_MUST(fi_enable(me->rx_ep));
	SIM_MUST(fi_enable(me->ep));
	sim_set_multi_receive_min(1);
}

void sim_open(void)
{
	struct sim_rank *me = sim_me();

	sim_open_queues();
	if (me->type == FI_EP_MSG) {
		if (sim_my_rank() == 1)
			sim_listen();
		SIM_MUST(-(sim_my_rank() == 1 ? sim_accept() : sim_connect()));
		return;
	}
	sim_open_endpoint(me->info);
	me->name_size = sizeof(me->name);
	SIM_MUST(fi_getname(&me->ep->fid, me->name, &me->name_size));

	for (int rank = 0; rank < sim_job_size; rank++)
		me->addresses[rank] = FI_ADDR_NOTAVAIL;
	if (me->naming == SIM_BY_RANK_TABLE) {
		int count = fi_av_insertsym(me->av, "rank0", sim_job_size, "0", 1, me->addresses, 0,
					    NULL);

		SIM_REQUIRE(count == sim_job_size, "fi_av_insertsym returned %d", count);
		for (int rank = 0; rank < sim_job_size; rank++)
			me->inserted_at[rank] = sim_next_position();
	}
}

uint64_t sim_close(void)
{
	struct sim_rank *me = sim_me();
	uint64_t start_ns = sim_now(), position = sim_next_position();
	struct fid_ep *rx_ep = me->rx_ep;

	if (me->unannounced.count)
		sim_drain_completions();
	sim_effect_check_announced(position);
	SIM_TRACE("closes its endpoint", 0);
	me->rx_ep = NULL;
	if (me->scalable) {
		sim_counters_await_reads();
		SIM_MUST(fi_close(&rx_ep->fid));
	}
	if (me->ep)
		SIM_MUST(fi_close(&me->ep->fid));
	if (me->scalable)
		SIM_MUST(fi_close(&me->scalable->fid));
	if (me->listener)
		SIM_MUST(fi_close(&me->listener->fid));
	me->ep = me->scalable = NULL;
	me->listener = NULL;
	sim_abandon_pending();
	for (size_t i = 0; i < me->regions.count; i++)
		sim_close_region(sim_queue_at(&me->regions, i));
	sim_counters_close();
	sim_self()->other_thread = NULL;
	SIM_MUST(fi_close(&me->cq->fid));
	SIM_MUST(fi_close(&me->av->fid));
	SIM_MUST(fi_close(&me->domain->fid));
	if (me->eq)
		SIM_MUST(fi_close(&me->eq->fid));
	SIM_MUST(fi_close(&me->fabric->fid));
	SIM_REQUIRE(!sim_self()->heap_bytes, "leaked %ld bytes", sim_self()->heap_bytes);
	fi_freeinfo(me->info);
	return sim_now() - start_ns;
}

fi_addr_t sim_insert_rank(int rank)
{
	fi_addr_t address = FI_ADDR_NOTAVAIL;
	char node[16];

	snprintf(node, sizeof(node), "rank%d", rank);
	int count = fi_av_insertsvc(sim_me()->av, node, "0", &address, 0, NULL);
	SIM_REQUIRE((count == 1) == (address != FI_ADDR_NOTAVAIL), "fi_av_insertsvc returned %d",
		    count);
	return address;
}

static fi_addr_t insert_by_port(const struct sim_rank *peer)
{
	fi_addr_t address = FI_ADDR_NOTAVAIL;
	char port[8];

	snprintf(port, sizeof(port), "%u", peer->bootstrap_port);
	SIM_MUST(fi_av_insertsvc(sim_me()->av,
				 peer->bootstrap_alias ? peer->bootstrap_alias
						       : peer->process->host->name,
				 port, &address, 0, NULL) -
		 1);
	return address;
}

fi_addr_t sim_address_of(int rank)
{
	struct sim_rank *me = sim_me();

	if (rank == SIM_ANY_RANK || me->type == FI_EP_MSG)
		return FI_ADDR_UNSPEC;
	if (me->addresses[rank] != FI_ADDR_NOTAVAIL)
		return me->addresses[rank];
	if (me->naming == SIM_BY_NAME) {
		while (!sim_ranks[rank].name_size)
			sim_poll();
		SIM_MUST(fi_av_insert(me->av, sim_ranks[rank].name, 1, &me->addresses[rank], 0,
				      NULL) -
			 1);
	} else if (me->naming == SIM_BY_PORT) {
		me->addresses[rank] = insert_by_port(&sim_ranks[rank]);
	} else {
		me->addresses[rank] = sim_insert_rank(rank);
	}
	me->inserted_at[rank] = sim_next_position();
	SIM_REQUIRE(me->addresses[rank] != FI_ADDR_NOTAVAIL, "rank %d has no address", rank);
	return me->addresses[rank];
}
