portable_sources += \
	src/bootstrap/connector.c \
	src/bootstrap/connector.h \
	src/bootstrap/exchange.c \
	src/bootstrap/exchange.h \
	src/bootstrap/listener.c \
	src/bootstrap/listener.h \
	src/bootstrap/port.c \
	src/bootstrap/port.h
