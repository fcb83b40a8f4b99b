portable_sources += \
	src/memory/cache.c src/memory/cache.h src/memory/extents.c src/memory/extents.h \
	src/memory/crossover.c src/memory/crossover.h \
	src/memory/pinning.c src/memory/pinning.h src/memory/region.c src/memory/region.h \
	src/memory/stock.c src/memory/stock.h src/memory/watch.h
host_sources += \
	src/memory/maps.c src/memory/maps.h src/memory/watch.c
