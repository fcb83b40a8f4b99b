portable_sources += \
	src/rail/discovery.h src/rail/events.c src/rail/interface.c src/rail/locality.c \
	src/rail/port.c src/rail/rail.c src/rail/rail.h
