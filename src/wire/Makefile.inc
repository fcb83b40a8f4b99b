portable_sources += \
	src/wire/frames.h \
	src/wire/notes.c \
	src/wire/notes.h \
	src/wire/packet.h \
	src/wire/record.c \
	src/wire/record.h
