portable_sources += \
	src/channel/unreachable.c \
	src/channel/connector.c src/channel/cm.h src/channel/channel.c src/channel/channel.h \
	src/channel/datagram.c src/channel/departed.c src/channel/directory.c src/channel/bootstrap.c \
	src/channel/dormancy.c src/channel/fin.c src/channel/hub.c src/channel/inbound.c \
	src/channel/lane.c src/channel/listener.c src/channel/loss.c src/channel/outage.c \
	src/channel/outbound.c src/channel/pace.c src/channel/path.c src/channel/progress.c \
	src/channel/promotion.c src/channel/record.c src/channel/record.h src/channel/remote.h \
	src/channel/reorder.c src/channel/search.c src/channel/spread.c src/channel/status.c \
	src/channel/stripe.c src/channel/timer.c src/channel/transfer.c src/channel/visit.c \
	src/channel/wire.h
