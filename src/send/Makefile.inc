portable_sources += \
	src/send/internal.h \
	src/send/limits.c \
	src/send/outbox.c \
	src/send/outbox.h \
	src/send/portions.c \
	src/send/pump.c \
	src/send/receipts.c \
	src/send/replies.c \
	src/send/send.c
