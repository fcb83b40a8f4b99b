portable_sources += \
	src/fabric/address.c src/fabric/address.h src/fabric/atomic.c src/fabric/av.c \
	src/fabric/av.h src/fabric/av_insert.c src/fabric/av_source.c src/fabric/cntr.c \
	src/fabric/compat.h \
	src/fabric/msg_endpoint.c src/fabric/cq.c src/fabric/domain.c src/fabric/endpoint.c \
	src/fabric/endpoint.h src/fabric/eq.c src/fabric/fork.c src/fabric/fork.h \
	src/fabric/info.c src/fabric/message.c src/fabric/mr.c src/fabric/nic.c src/fabric/nic.h \
	src/fabric/objects.h src/fabric/passive.c src/fabric/places.c src/fabric/places.h \
	src/fabric/poll.c src/fabric/progress.c src/fabric/progress.h src/fabric/provider.c \
	src/fabric/rma.c src/fabric/shared.c src/fabric/unsupported.c src/fabric/unsupported.h \
	src/fabric/wait.c src/fabric/wait.h
