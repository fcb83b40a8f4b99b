# Only clang has libFuzzer, so this has a rule of its own. contrib/fuzz builds and runs it.
fuzz_sources = tests/fuzz/frames.c tests/fuzz/fuzz.h tests/fuzz/greetings.c tests/fuzz/parsers.c \
	tests/fuzz/ports.c tests/fuzz/rig.c tests/fuzz/rig.h
EXTRA_DIST += $(fuzz_sources)
MOSTLYCLEANFILES += tests/fuzz/fuzz
tests/fuzz/fuzz: $(fuzz_sources) $(portable_sources) $(host_sources) src/fabric/address.c
	$(AM_V_CCLD)$(MKDIR_P) tests/fuzz && clang $(DEFS) $(AM_CPPFLAGS) -std=gnu11 -g -O1 \
		-DBRAID_CHECKED \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-Wl,--wrap=braid_host_now_ns,--wrap=braid_host_random,--wrap=braid_notice \
		-Wl,--wrap=braid_udp_open,--wrap=getaddrinfo \
		-Wl,--wrap=braid_socket_open,--wrap=braid_socket_open_to,--wrap=braid_socket_listen \
		-Wl,--wrap=braid_socket_send,--wrap=braid_socket_receive \
		-o $@ $$(printf '%s\n' $^ | grep '\.c$$') $(core_libraries)
