portable_sources += \
	src/link/handles.c src/link/handles.h src/link/link.h src/link/parking.c src/link/parking.h \
	src/link/queues.c src/link/queues.h src/link/rc.c src/link/rc.h \
	src/link/rc_connection.c src/link/rc_poll.h \
	 src/link/receive_queue.c src/link/receive_queue.h \
	src/link/send_buffers.h src/link/rc_transfer.c \
	src/link/shm.c src/link/shm.h src/link/shm_layout.h \
	src/link/shm_choice.c src/link/shm_choice.h src/link/shm_listener.c \
	src/link/shm_pull.c src/link/shm_ring.c src/link/shm_socket.c src/link/shm_socket.h \
	src/link/socket.c src/link/socket.h src/link/exposure.c src/link/exposure.h src/link/ud.c \
	src/link/ud_queue.c src/link/ud_queue.h src/link/udp.c
