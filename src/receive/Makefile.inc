portable_sources += \
	src/receive/absorption.c \
	src/receive/arrival.c \
	src/receive/copies.c src/receive/delivery.c \
	src/receive/flow_control.c \
	src/receive/inbox.c \
	src/receive/inbox.h \
	src/receive/internal.h \
	src/receive/portions.c \
	src/receive/receive.c \
	src/receive/unexpected.c
