portable_sources += \
	src/engine/closing.c \
	src/engine/closing.h \
	src/engine/connection.c \
	src/engine/connection.h \
	src/engine/dispatch.c \
	src/engine/engine.c \
	src/engine/engine.h \
	src/engine/internal.h \
	src/engine/names.c \
	src/engine/siblings.c \
	src/engine/waits.c
