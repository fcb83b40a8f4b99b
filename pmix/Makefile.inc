portable_sources += \
	pmix/client.h
host_sources += \
	pmix/client.c pmix/fetch.c pmix/library.h
