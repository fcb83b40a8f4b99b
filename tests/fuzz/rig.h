/* One engine, on a clock that the input moves, with one carrier that sends nowhere. */
#ifndef BRAID_FUZZ_RIG_H
#define BRAID_FUZZ_RIG_H

#include "channel/internal.h"
#include "engine/closing.h"
#include "engine/internal.h"
#include "tests/fuzz/fuzz.h"

#define OWN_ID 0x0101010101010101
#define PEER_ID 0x0202020202020202
#define WRAP(type, name, ...) \
	type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
	type wrap_##name(__VA_ARGS__)

extern uint64_t now_ns;
extern struct braid_shared shared;
extern struct braid_engine engine;
extern struct braid_hub *hub;
extern struct braid_matcher matcher;
extern struct braid_mr_table mrs;
extern struct braid_bindings bindings;
extern struct braid_carrier carrier;
extern const struct braid_record peer_record;

void rig_open(unsigned links, const struct braid_hub_config *config);
/* It is freed when it finishes. */
struct braid_request *rig_request(unsigned flags, struct iovec block);
void rig_poll(void);
void rig_close(void);

#endif
