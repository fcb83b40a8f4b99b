#include "tools/json.h"

#include <inttypes.h>

#include "tools/text.h"

static int depth;
static bool has_member;

static bool escape(FILE *out, unsigned letter)
{
	return (letter < ' ' || letter == '"' || letter == '\\') && fprintf(out, "\\u%04x", letter);
}

static void quote(const char *text)
{
	putchar('"');
	text_put(stdout, text, escape);
	putchar('"');
}

static void start_member(const char *key)
{
	if (depth)
		printf("%s\n%*s", has_member ? "," : "", 2 * depth, "");
	if (key) {
		quote(key);
		fputs(": ", stdout);
	}
	has_member = true;
}

void json_open(const char *key, char bracket)
{
	start_member(key);
	putchar(bracket);
	depth++;
	has_member = false;
}

void json_close(char bracket)
{
	depth--;
	if (has_member)
		printf("\n%*s", 2 * depth, "");
	printf("%c%s", bracket, depth ? "" : "\n");
	has_member = true;
}

void json_text(const char *key, const char *text)
{
	start_member(key);
	if (text && *text)
		quote(text);
	else
		fputs("null", stdout);
}

void json_number(const char *key, double number)
{
	start_member(key);
	if (number >= 0)
		printf("%.12g", number);
	else
		fputs("null", stdout);
}

void json_count(const char *key, uint64_t count)
{
	start_member(key);
	printf("%" PRIu64, count);
}

void json_truth(const char *key, bool truth)
{
	start_member(key);
	fputs(truth ? "true" : "false", stdout);
}
