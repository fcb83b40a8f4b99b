portable_sources += \
	src/reliable/brief.c \
	src/reliable/datagram.c \
	src/reliable/fin.c \
	src/reliable/inbound.c \
	src/reliable/internal.h \
	src/reliable/loss.c \
	src/reliable/outbound.c \
	src/reliable/reliable.c \
	src/reliable/reliable.h \
	src/reliable/reorder.c \
	src/reliable/timer.c \
	src/reliable/transmit.c
