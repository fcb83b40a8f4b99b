#include "tools/json.h"

#include <stdio.h>

static int depth;
static bool has_member;

static void quote(const char *text)
{
	putchar('"');
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at == '"' || *at == '\\')
			printf("\\%c", *at);
		else /* A byte beyond ASCII need not be valid UTF-8. */
			printf(*at < ' ' || *at > '~' ? "\\u%04x" : "%c", *at);
	}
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

void json_truth(const char *key, bool truth)
{
	start_member(key);
	fputs(truth ? "true" : "false", stdout);
}
