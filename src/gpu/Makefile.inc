portable_sources += \
	src/gpu/cuda.c src/gpu/gpus.c src/gpu/gpus.h src/gpu/internal.h src/gpu/sharing.c \
	src/gpu/sharing.h src/gpu/staging.c src/gpu/staging.h src/gpu/vendor.h
