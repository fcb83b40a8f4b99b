portable_sources += \
	src/census/census.c \
	src/census/census.h \
	src/census/roster.c \
	src/census/roster.h
