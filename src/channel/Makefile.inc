portable_sources += \
	src/path/unreachable.c \
	src/bootstrap/connector.c src/channel/cm.h src/channel/channel.c src/channel/channel.h \
	src/reliable/datagram.c src/channel/departed.c src/channel/directory.c src/bootstrap/port.c \
	src/channel/remote.c src/reliable/fin.c src/channel/hub.c src/reliable/inbound.c \
	src/path/paths.c src/bootstrap/listener.c src/reliable/loss.c src/network/outage.c \
	src/reliable/outbound.c src/path/pace.c src/path/pair.c src/channel/progress.c \
	src/path/promotion.c src/wire/record.c src/wire/record.h src/channel/remote.h \
	src/reliable/reorder.c src/path/search.c src/path/spread.c src/channel/status.c \
	src/bulk/stripe.c src/reliable/timer.c src/channel/transfer.c src/channel/visit.c \
	src/wire/packet.h
