portable_sources += \
	src/wire/packet.h \
	src/wire/record.c \
	src/wire/record.h
