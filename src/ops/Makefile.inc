portable_sources += \
	src/ops/access.c src/ops/mr.h src/ops/arithmetic.c src/ops/arithmetic.h \
	src/ops/arrival.c src/ops/closing.c src/ops/closing.h \
	src/ops/completions.c src/ops/completions.h src/ops/connection.c \
	src/ops/connection.h src/ops/counter.h src/ops/delivery.c src/ops/engine.c \
	src/ops/engine.h src/ops/frames.h src/ops/index.c src/ops/keys.c src/ops/matcher.c \
	src/ops/multi.c src/ops/names.c src/ops/pump.c src/ops/receipts.c \
	src/ops/receive.c src/ops/receive.h \
	src/ops/flow_control.c src/ops/send.c src/ops/service.c src/ops/state.h \
	src/ops/unexpected.c src/ops/waits.c
