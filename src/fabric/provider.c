/* The library's one export, its log, and the fabric object. */
#include <stdio.h>

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "base/log.h"
#include "fabric/endpoint.h"
#include "fabric/unsupported.h"
#include "fabric/wait.h"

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

static void clean_up(void)
{
	braid_leave_job();
	braid_log_to(NULL);
}

static struct fi_provider provider = {
	.version = FI_VERSION(BRAID_VERSION_MAJOR, BRAID_VERSION_MINOR),
	.name = BRAID_PROVIDER_NAME,
	.getinfo = braid_getinfo,
	.fabric = open_fabric,
	.cleanup = clean_up,
};

static void write_log(enum braid_log_level level, const char *function, int line,
		      const char *format, va_list arguments)
{
	enum fi_log_level rank = level == BRAID_LOG_WARN ? FI_LOG_WARN : FI_LOG_INFO;
	char text[2 * BRAID_TEXT_SIZE];

	if (!fi_log_enabled(&provider, rank, FI_LOG_CORE))
		return;
	vsnprintf(text, sizeof(text), format, arguments);
	fi_log(&provider, rank, FI_LOG_CORE, function, line, "%s", text);
}

FI_EXT_INI;

/* Runs under libfabric's lock, even when another provider is wanted: it must probe nothing. */
FI_EXT_INI
{
	const struct braid_setting *setting;

	/*
	 * libfabric skips a provider whose version is below the one that the application asks for.
	 */
	provider.fi_version = fi_version();
	braid_log_to(write_log);
	/* The core reads the settings itself. This only lists them in `fi_info -e`. */
	for (size_t i = 0; (setting = braid_setting_at(i)); i++)
		fi_param_define(&provider, setting->name, FI_PARAM_STRING, "%s: %s (default: %s)",
				setting->purpose, setting->accepts, setting->fallback);
	return &provider;
}
