vendor_sources = src/gpu/cuda.c src/gpu/vendor.c src/gpu/vendor.h
portable_sources += $(vendor_sources) \
	src/gpu/gpus.c src/gpu/gpus.h src/gpu/internal.h src/gpu/sharing.c src/gpu/sharing.h \
	src/gpu/staging.c src/gpu/staging.h
