#include "topology/names.h"

#include "base/fold.h"

#include <inttypes.h>

struct label switch_short_name(const char *description)
{
	const char *colon = strrchr(description, ':');
	if (strncmp(description, "MF0;", 4) == 0 && colon)
		return label_format("%.*s", (int)(colon - description - 4), description + 4);
	return label_format("%s", description);
}

struct label host_of(const char *description)
{
	struct label name = switch_short_name(description);
	name.text[strcspn(name.text, " ")] = '\0';
	return name;
}

struct label node_brief(const struct node *node, const struct assignment *assignment)
{
	const char *name = assignment->name ?: node->description;
	if (!*name || assignment->name_is_placeholder || node_is_aggregation(node))
		return label_format("0x%016" PRIx64, node->guid);
	return node_is_switch(node) ? switch_short_name(name) : host_of(name);
}

char *nodes_fold_as(const struct assignment *assignments, const struct node *const *nodes, size_t count, size_t width)
{
	struct arena arena = {};
	const char **names = arena_alloc(&arena, count, sizeof *names);
	for (size_t i = 0; i < count; i++) {
		const struct assignment *assignment = assignments ? &assignments[nodes[i]->id] : &nodes[i]->assigned;
		names[i] = arena_text(&arena, node_brief(nodes[i], assignment).text);
	}
	char *text = fold_names(names, count, width);
	arena_free(&arena);
	return text;
}

char *nodes_fold(const struct node *const *nodes, size_t count, size_t width)
{
	return nodes_fold_as(nullptr, nodes, count, width);
}
