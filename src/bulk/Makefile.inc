portable_sources += \
	src/bulk/bulk.h \
	src/bulk/expose.c \
	src/bulk/stripe.c
