/* The library's one export, and the fabric object. */
#include "base/log.h"
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"
#include "fabric/wait.h"
#include "pmix/client.h"

static int close_fabric(struct fid *fid)
{
	struct braid_fabric *fabric = container_of(fid, struct braid_fabric, fid.fid);

	if (atomic_load(&fabric->users))
		return -FI_EBUSY;
	free(fabric);
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **opened, void *context)
{
	static struct fi_ops generic_ops =
		BRAID_GENERIC_OPS(close_fabric, BRAID_NO_BIND, BRAID_NO_CONTROL);
	static struct fi_ops_fabric ops = {
		.size = offsetof(struct fi_ops_fabric, domain2),
		.domain = braid_domain_open,
		.passive_ep = braid_passive_open,
		.eq_open = braid_eq_open,
		BRAID_UNSUPPORTED(fi_ops_fabric, wait_open),
		.trywait = braid_try_wait,
	};
	struct braid_fabric *fabric = calloc(1, sizeof(*fabric));

	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid = (struct fid_fabric){
		{FI_CLASS_FABRIC, context, &generic_ops}, &ops, attributes->api_version};
	*opened = &fabric->fid;
	return 0;
}

FI_EXT_INI;

/* Runs under libfabric's lock, even when another provider is wanted: it must probe nothing. */
FI_EXT_INI
{
	/*
	 * libfabric skips a provider whose version is below the one that the application asks for.
	 */
	braid_provider.fi_version = fi_version();
	braid_provider.getinfo = braid_getinfo;
	braid_provider.fabric = open_fabric;
	braid_provider.cleanup = braid_pmix_leave;
	braid_settings_define();
	return &braid_provider;
}
