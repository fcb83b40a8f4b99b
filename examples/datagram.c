/* Sends one datagram to a host and port, or prints the first that arrives at a port. */
#include "common.h"

int main(int argc, char **argv)
{
	char text[256] = "";
	fi_addr_t peer;

	if (argc != 2 && argc != 4)
		errx(2, "usage: datagram PORT | datagram HOST PORT TEXT");
	if (argc == 2) {
		open_domain(FI_EP_DGRAM, NULL, argv[1], FI_SOURCE);
		open_unconnected_endpoint();
		MUST(fi_recv(ep, text, sizeof(text) - 1, NULL, FI_ADDR_UNSPEC, NULL));
		await_completion(NULL);
		printf("received: %s\n", text);
	} else {
		open_domain(FI_EP_DGRAM, NULL, NULL, 0);
		open_unconnected_endpoint();
		if (fi_av_insertsvc(av, argv[1], argv[2], &peer, 0, NULL) != 1)
			errx(1, "cannot resolve %s", argv[1]);
		MUST(fi_send(ep, argv[3], strlen(argv[3]), NULL, peer, NULL));
		await_completion(NULL);
	}
	return (int)MUST(fi_close(&ep->fid));
}
