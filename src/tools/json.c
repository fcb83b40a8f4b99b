#include "tools/json.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

static int depth;
static bool has_member;

/* JSON is UTF-8, whatever the user's locale. A byte that is not becomes U+FFFD. */
static void quote(const char *text)
{
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0), before = uselocale(utf8);
	wchar_t letter;

	putchar('"');
	for (size_t left = strlen(text), size; left; text += size, left -= size) {
		size = mbrtowc(&letter, text, left, &(mbstate_t){0});
		if (size > left || letter > 0x10ffff) {
			size = 1;
			fputs("\\ufffd", stdout);
		} else if (letter < ' ' || letter == '"' || letter == '\\') {
			printf("\\u%04x", (unsigned)letter);
		} else {
			fwrite(text, 1, size, stdout);
		}
	}
	putchar('"');
	uselocale(before);
	if (utf8)
		freelocale(utf8);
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
