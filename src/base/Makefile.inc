portable_sources += \
	src/base/address.h src/base/bindings.h src/base/request.h \
	src/base/agenda.h src/base/attention.h src/base/check.c src/base/check.h \
	src/base/errand.h src/base/seqpacket.h \
	src/base/buffer.c src/base/buffer.h src/base/common.h src/base/host.h src/base/ip.c \
	src/base/ip.h src/base/list.h src/base/lock.c src/base/lock.h src/base/log.c \
	src/base/log.h src/base/map.c src/base/map.h src/base/misspelling.c src/base/pool.h \
	src/base/secret.c src/base/secret.h src/base/settings.c src/base/settings.h \
	src/base/wait.h \
	src/base/stats.h src/base/table.c src/base/table.h src/base/waiter.c src/base/waiter.h
host_sources += \
	src/base/errand.c src/base/host.c src/base/inquiry.c src/base/inquiry.h src/base/thread.c \
	src/base/identity.c src/base/identity.h src/base/output.c src/base/output.h \
	src/base/site.c src/base/site.h
