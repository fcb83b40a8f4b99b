/* What the simulator tells AddressSanitizer. Without it, these do nothing. */
#ifndef BRAID_SIM_SANITIZER_H
#define BRAID_SIM_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define SIM_SANITIZED 1
#elif defined(__has_feature)
#define SIM_SANITIZED __has_feature(address_sanitizer)
#else
#define SIM_SANITIZED 0
#endif

#if SIM_SANITIZED
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define SIM_KEEP_REACHABLE __lsan_register_root_region
#define SIM_FORBID(memory, size) __asan_poison_memory_region(memory, size)
#define SIM_PERMIT(memory, size) __asan_unpoison_memory_region(memory, size)
#define SIM_START_SWITCH __sanitizer_start_switch_fiber
#define SIM_FINISH_SWITCH __sanitizer_finish_switch_fiber
#else
#define SIM_FORBID(memory, size) ((void)(memory), (void)(size))
#define SIM_PERMIT SIM_FORBID
#define SIM_KEEP_REACHABLE SIM_FORBID
#define SIM_START_SWITCH(state, stack, size) ((void)0)
#define SIM_FINISH_SWITCH(state, stack, size) ((void)0)
#endif

#endif
