portable_sources += \
	src/path/congestion.c \
	src/path/internal.h \
	src/path/lane.c \
	src/path/lane.h \
	src/path/pace.c \
	src/path/pair.c \
	src/path/paths.c \
	src/path/paths.h \
	src/path/promotion.c \
	src/path/search.c \
	src/path/spread.c \
	src/path/unreachable.c
