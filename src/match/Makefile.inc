portable_sources += \
	src/match/match.c \
	src/match/match.h \
	src/match/message.h \
	src/match/messages.c \
	src/match/receives.c
