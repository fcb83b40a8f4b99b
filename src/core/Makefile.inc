portable_sources += \
	src/core/account.c \
	src/core/closing.c \
	src/core/connection.h \
	src/core/context.c \
	src/core/core.h \
	src/core/endpoint.c \
	src/core/fork.c \
	src/core/host.c \
	src/core/inquiries.c \
	src/core/internal.h \
	src/core/mr.c \
	src/core/operations.c \
	src/core/poll.c \
	src/core/progress.c \
	src/core/server.c \
	src/core/wait.c \
	src/core/worker.c \
	src/core/worker.h
