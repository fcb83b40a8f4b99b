/* Host names and numeric addresses, so that no look-up reaches the real resolver. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/model/sockets.h"

struct answer {
	struct addrinfo entry;
	struct sockaddr_storage address;
};

static bool parse_address(const char *text, struct in6_addr *address)
{
	*address = sim_wildcard_address(AF_INET);
	return inet_pton(AF_INET, text, &address->s6_addr32[3]) == 1 ||
	       inet_pton(AF_INET6, text, address) == 1;
}

/* A name stands for the interface after the loopback, where the host has one. */
static bool find_name(const char *name, struct in6_addr *address)
{
	const struct sim_host *host;

	for (size_t i = 0; (host = sim_queue_at(&sim_hosts, i)); i++) {
		const struct sim_interface *interface =
			sim_queue_at(&host->interfaces, host->interfaces.count > 1);

		*address = interface->address;
		if (!strcmp(host->name, name))
			return true;
	}
	return false;
}

SIM_WRAP(int, getaddrinfo, const char *node, const char *service, const struct addrinfo *hints,
	 struct addrinfo **results)
{
	struct in6_addr address =
		sim_wildcard_address(hints->ai_family ? hints->ai_family : AF_INET);

	SIM_REQUIRE(node || hints->ai_flags & AI_PASSIVE, "a look-up of no node is not modelled");
	if (node && !parse_address(node, &address) &&
	    (hints->ai_flags & AI_NUMERICHOST || !find_name(node, &address)))
		return EAI_NONAME;
	if (hints->ai_family && hints->ai_family != sim_family_of(&address))
		return EAI_ADDRFAMILY;

	struct answer *answer = sim_allocate(sizeof(*answer));
	answer->entry =
		(struct addrinfo){.ai_family = sim_family_of(&address),
				  .ai_addr = (struct sockaddr *)&answer->address,
				  .ai_addrlen = sim_address_encode(&answer->address, &address,
								   strtoul(service, NULL, 10))};
	*results = &answer->entry;
	return 0;
}

SIM_WRAP(void, freeaddrinfo, struct addrinfo *results)
{
	free(results);
}
