portable_sources += \
	src/access/access.c \
	src/access/access.h \
	src/access/arithmetic.c \
	src/access/holds.c \
	src/access/internal.h \
	src/access/keys.c \
	src/access/mr.c \
	src/access/mr.h \
	src/access/service.c
