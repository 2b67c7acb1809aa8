#include "report/fold.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

constexpr int MAX_DIGITS = 9;

/* A name around its last number. */
struct host {
	char text[DESCRIPTION_SIZE + 1];
	int prefix, digits;
	unsigned number;
};

struct label host_of(const char *name)
{
	bool managed = strncmp(name, "MF0;", 4) == 0;
	name += managed ? 4 : 0;
	return label_format("%.*s", (int)strcspn(name, managed ? ":" : " "), name);
}

static struct host split(const struct node *node)
{
	struct host host = {};
	int end = snprintf(host.text, sizeof host.text, "%.64s", host_of(node_name(node)).text);
	if (!end) {
		host.prefix = snprintf(host.text, sizeof host.text, "0x%016" PRIx64, node->guid);
		return host;
	}
	int length = end;
	while (end && !isdigit((unsigned char)host.text[end - 1]))
		end--;
	for (unsigned scale = 1;
	     host.digits < MIN(end, MAX_DIGITS) && isdigit((unsigned char)host.text[end - host.digits - 1]);
	     scale *= 10)
		host.number += scale * (host.text[end - ++host.digits] - '0');
	host.prefix = host.digits ? end - host.digits : length;
	return host;
}

static const char *suffix_of(const struct host *host)
{
	return host->text + host->prefix + host->digits;
}

/* Zero for names that can share a pair of brackets. */
static int compare_family(const struct host *a, const struct host *b)
{
	return strncmp(a->text, b->text, MIN(a->prefix, b->prefix)) ?: a->prefix - b->prefix ?: !b->digits - !a->digits ?: strcmp(suffix_of(a), suffix_of(b));
}

static int compare_hosts(const void *left, const void *right)
{
	const struct host *a = left, *b = right;
	return compare_family(a, b) ?: a->digits - b->digits ?: (int)(a->number - b->number);
}

static bool follows(const struct host *a, const struct host *b)
{
	return compare_family(a, b) == 0 && b->number == a->number + 1 &&
	       (a->digits == b->digits || (a->text[a->prefix] != '0' && b->text[b->prefix] != '0'));
}

/* Writes one family, or as much of it as fits, and returns the first host that it did not write. */
static const struct host *write_family(FILE *out, const struct host *first, const struct host *end, size_t width)
{
	if (first + 1 == end || compare_family(first, first + 1) != 0) {
		fputs(first->text, out);
		return first + 1;
	}
	fprintf(out, "%.*s", first->prefix, first->text);
	const struct host *host = first;
	do {
		fprintf(out, "%c%0*u", host == first ? '[' : ',', host->digits, host->number);
		const struct host *start = host;
		while (host + 1 < end && follows(host, host + 1))
			host++;
		if (host > start)
			fprintf(out, "-%0*u", host->digits, host->number);
	} while (++host < end && compare_family(first, host) == 0 && (size_t)ftell(out) < width);
	fprintf(out, "]%s", suffix_of(first));
	return host;
}

char *nodes_fold(const struct node *const *nodes, size_t count, size_t width)
{
	struct host *hosts = xcalloc(count, sizeof *hosts), *end = hosts;
	for (size_t i = 0; i < count; i++)
		hosts[i] = split(nodes[i]);
	qsort(hosts, count, sizeof *hosts, compare_hosts);
	for (size_t i = 0; i < count; i++)
		if (end == hosts || compare_hosts(end - 1, &hosts[i]) != 0)
			*end++ = hosts[i];

	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	if (!out)
		abort();
	const struct host *next = hosts;
	while (next < end && (next == hosts || ftell(out) + strlen(next->text) < width)) {
		fputs(next == hosts ? "" : ",", out);
		next = write_family(out, next, end, width);
	}
	if (next < end)
		fprintf(out, " and %td more", end - next);
	fclose(out);
	free(hosts);
	return text;
}
