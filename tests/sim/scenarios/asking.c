#include "tests/sim/scenarios/asking.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/inquiry.h"
#include "tests/sim/model/ticker.h"

static bool take_answer(int connection, struct picture *picture)
{
	static char bytes[BRAID_INQUIRY_MESSAGE_MAX];
	struct braid_note note;

	for (ssize_t size; (size = recv(connection, bytes, sizeof(bytes), 0)) >= 0;) {
		struct iovec notes = {bytes, size};

		CHECK(size);
		while (notes.iov_len) {
			CHECK(braid_note_read(&notes, &note));
			if (note.kind == BRAID_NOTE_END)
				return true;
			picture_take(picture, &note);
		}
	}
	return false;
}

struct answer ask_whole_job(bool polls)
{
	struct braid_note question = {.version = BRAID_WIRE_VERSION,
				      .question.topics = BRAID_OF_WHOLE_JOB | BRAID_OF_WAITS};
	struct answer answer = {.took_ns = sim_now()};
	size_t size;
	int ends[2];

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	CHECK(send(ends[0], &question, braid_note_size(BRAID_NOTE_QUESTION), 0) > 0);
	sim_call_ticker(sim_self(), ends[1]);
	while (!take_answer(ends[0], &answer.picture))
		(polls ? sim_poll_for : sim_sleep)(BRAID_MS);
	close(ends[0]);
	answer.took_ns = sim_now() - answer.took_ns;
	picture_finish(&answer.picture, true);
	answer.verdict = verdict_on(&answer.picture);

	FILE *out = open_memstream(&answer.text, &size);
	print_verdict_on(out, &answer.picture, &answer.verdict);
	fclose(out);
	return answer;
}

void answer_free(struct answer *answer)
{
	verdict_free(&answer->verdict);
	picture_free(&answer->picture);
	free(answer->text);
}

void expect_verdict(const struct answer *answer, const char *kind, const char *ranks)
{
	const struct finding *first = answer->verdict.findings;

	SIM_REQUIRE(!strcmp(first ? first->kind : "healthy", kind) &&
			    (!ranks || (first && !strcmp(numbers_of(&first->ranks).text, ranks))),
		    "expected %s, of ranks %s:\n%s", kind, ranks ? ranks : "any", answer->text);
	SIM_REQUIRE(answer->took_ns < 5 * BRAID_SECOND, "the answer took %.1f s",
		    (double)answer->took_ns / BRAID_SECOND);
}
