portable_sources += \
	src/channel/aside.c \
	src/channel/channel.c \
	src/channel/channel.h \
	src/channel/connect.c \
	src/channel/departed.c \
	src/channel/departed.h \
	src/channel/directory.c \
	src/channel/hub.c \
	src/channel/hub.h \
	src/channel/internal.h \
	src/channel/lookup.c \
	src/channel/progress.c \
	src/channel/receive.c \
	src/channel/remote.c \
	src/channel/status.c \
	src/channel/transfer.c \
	src/channel/visit.c
