#include "base/site.h"

#include <ctype.h>
#include <dlfcn.h>
#include <libgen.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"

#define FILE_SIZE_MAX (256 * BRAID_KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"

static BRAID_PRINTF(3) void complain(struct braid_site *site, unsigned line, const char *format,
				     ...)
{
	char text[2 * BRAID_TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	braid_append(site->complaint, sizeof(site->complaint), "%s", site->path);
	if (line)
		braid_append(site->complaint, sizeof(site->complaint), ", line %u", line);
	braid_append(site->complaint, sizeof(site->complaint), ": %s", text);
}

static char *skip_blanks(char *text)
{
	return text + strspn(text, BLANKS);
}

static char *cut_blanks(char *text)
{
	for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
		text[--length] = '\0';
	return text;
}

/* As in a shell, a comment starts a word. NULL if a quote is not closed, or has more after it. */
static char *unquote(char *text)
{
	char *value = skip_blanks(text);

	if (*value != '"' && *value != '\'') {
		for (char *at = text; *at; at++)
			if (strchr(BLANKS, *at) && at[1] == '#')
				at[1] = '\0';
		return strpbrk(value, "\"'") ? NULL : cut_blanks(value);
	}

	char *end = strchr(value + 1, *value);
	if (!end || (*skip_blanks(end + 1) && *skip_blanks(end + 1) != '#'))
		return NULL;
	*end = '\0';
	return value + 1;
}

static void take_value(struct braid_site *site, unsigned line, size_t index, const char *value)
{
	char complaint[2 * BRAID_TEXT_SIZE];

	/* A shell would expand these, and taking them as they stand would mislead. */
	if (strpbrk(value, "$`") || *value == '~') {
		complain(site, line, "no shell reads this file, so write out %.200s", value);
	} else if (strstr(value, "\xe2\x80\x9c") || strstr(value, "\xe2\x80\x98") ||
		   strstr(value, "\xc2\xa0")) {
		complain(site, line, "the value has a curly quote or a no-break space");
	} else if (strcasestr(value, BRAID_SETTING_PREFIX) || strchr(value, '\\')) {
		complain(site, line, "each line must hold one setting, whole");
	} else if (!braid_setting_accepts(index, value, complaint, sizeof(complaint))) {
		complain(site, line, "%s", complaint);
	} else {
		free(site->values[index].text);
		site->values[index].line = line;
		if (!(site->values[index].text = strdup(value)))
			complain(site, line, "%s", strerror(ENOMEM));
	}
}

static void take_line(struct braid_site *site, unsigned line, char *text)
{
	char *name = skip_blanks(text), *equals = strchr(name, '=');
	const size_t keyword = strlen("export");

	if (!*name || *name == '#')
		return;
	if (!equals) {
		complain(site, line, "expected NAME=VALUE, and found %.200s", name);
		return;
	}
	*equals = '\0';
	if (!strncasecmp(name, "export", keyword) && isblank((unsigned char)name[keyword]))
		name = skip_blanks(name + keyword);

	size_t index = braid_setting_index(cut_blanks(name));
	const char *value = unquote(equals + 1);
	if (index == BRAID_SETTING_COUNT)
		complain(site, line, "%.200s is not a setting: %s", name,
			 braid_settings_suggest(name).text);
	else if (!value)
		complain(site, line, "quotes must stand round the whole value");
	else
		take_value(site, line, index, value);
}

static void take_lines(struct braid_site *site, char *text, const char *end)
{
	for (unsigned line = 1; text < end && !*site->complaint; line++) {
		/* Files that were joined have a mark in the middle. */
		if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
			text += strlen(BYTE_ORDER_MARK);

		char *stop = text + strcspn(text, "\r\n");
		char *next = stop + 1 + (stop[0] == '\r' && stop[1] == '\n');

		if (!*stop && stop < end) {
			complain(site, line,
				 "this is not plain text; save it as UTF-8, not UTF-16");
			return;
		}
		*stop = '\0';
		take_line(site, line, text);
		text = next;
	}
}

void braid_site_read(struct braid_site *site)
{
	FILE *file = fopen(site->path, "re");

	site->exists = file || (errno != ENOENT && errno != ENOTDIR);
	if (!site->exists)
		return;

	char *text = file ? calloc(1, FILE_SIZE_MAX + 2) : NULL;
	size_t size = text ? fread(text, 1, FILE_SIZE_MAX + 1, file) : 0;
	if (!text || ferror(file))
		complain(site, 0, "%s", strerror(errno));
	else if (size > FILE_SIZE_MAX)
		complain(site, 0, "it is larger than %zu KiB", FILE_SIZE_MAX / BRAID_KIB);
	else
		take_lines(site, text, text + size);
	free(text);
	if (file)
		fclose(file);
}

/* What follows the configured prefix in a configured directory, or NULL if it lies elsewhere. */
static const char *within_prefix(const char *directory)
{
	size_t length = strlen(CONFIGURED_PREFIX);

	return !strncmp(directory, CONFIGURED_PREFIX, length) && directory[length] == '/'
		       ? directory + length
		       : NULL;
}

/* A prefix may have been moved. This code lies in the core's directory, or in that of commands. */
static bool find_prefix(char prefix[PATH_MAX])
{
	const char *homes[] = {within_prefix(CONFIGURED_CORE), within_prefix(CONFIGURED_BIN)};
	struct link_map *object;

	if (!dladdr1(find_prefix, &(Dl_info){0}, (void **)&object, RTLD_DL_LINKMAP) ||
	    !realpath(*object->l_name ? object->l_name : "/proc/self/exe", prefix))
		return false;

	size_t length = strlen(dirname(prefix));
	for (size_t i = 0; i < BRAID_COUNT(homes); i++) {
		if (homes[i] && strlen(homes[i]) <= length &&
		    !strcmp(prefix + length - strlen(homes[i]), homes[i])) {
			prefix[length - strlen(homes[i])] = '\0';
			return true;
		}
	}
	return false;
}

static struct braid_site own_site;

static void read_own_site(void)
{
	const char *etc = within_prefix(CONFIGURED_ETC);

	if (!etc || !find_prefix(own_site.path)) {
		*own_site.path = '\0';
		etc = CONFIGURED_ETC;
	}
	braid_append(own_site.path, sizeof(own_site.path), "%s/braid.conf", etc);
	braid_site_read(&own_site);
}

const struct braid_site *braid_site(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_own_site);
	return &own_site;
}
