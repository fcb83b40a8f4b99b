portable_sources += \
	src/network/local.h \
	src/network/network.c \
	src/network/network.h \
	src/network/outage.c
