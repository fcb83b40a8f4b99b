portable_sources += \
	src/wire/frames.h \
	src/wire/packet.h \
	src/wire/record.c \
	src/wire/record.h
