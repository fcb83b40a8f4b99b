portable_sources += \
	src/path/congestion.c \
	src/path/flows.c \
	src/path/health.c \
	src/path/internal.h \
	src/path/lane.c \
	src/path/lane.h \
	src/path/mtu.c \
	src/path/pace.c \
	src/path/paths.c \
	src/path/paths.h \
	src/path/promotion.c \
	src/path/race.c \
	src/path/search.c \
	src/path/spread.c \
	src/path/status.c \
	src/path/unreachable.c \
	src/path/way.c
