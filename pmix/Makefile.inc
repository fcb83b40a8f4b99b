portable_sources += \
	pmix/client.h
host_sources += \
	pmix/client.c
