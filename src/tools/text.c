#include "tools/text.h"

#include <err.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

void text_put(FILE *out, const char *text, bool (*escape)(FILE *out, unsigned letter))
{
	static locale_t utf8;
	wchar_t letter;

	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);

	locale_t before = uselocale(utf8);
	for (size_t left = strlen(text), size; left; text += size, left -= size) {
		size = mbrtowc(&letter, text, left, &(mbstate_t){0});
		if (size > left || letter > 0x10ffff) {
			size = 1;
			fputs("\xef\xbf\xbd", out);
		} else if (!escape(out, letter)) {
			fwrite(text, 1, size, out);
		}
	}
	uselocale(before);
}

static bool hide_control(FILE *out, unsigned letter)
{
	return (letter < ' ' || (letter >= 0x7f && letter < 0xa0)) && fputc('?', out);
}

void text_line(FILE *out, const char *format, ...)
{
	va_list arguments;
	char *line;

	va_start(arguments, format);

	int length = vasprintf(&line, format, arguments);
	va_end(arguments);
	if (length < 0)
		errx(EXIT_FAILURE, "out of memory");
	text_put(out, line, hide_control);
	fputc('\n', out);
	free(line);
}
