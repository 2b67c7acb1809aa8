/* Which held names an admin means. The daemon is then asked to accept those ports, by GUID. */
#include "report/census.h"
#include "report/report.h"
#include "topology/names.h"

/* Only a pinned name shows that: any host can describe itself as another. */
static bool are_one_host(const struct site *site, const struct node *a, const struct node *b)
{
	const struct ledger_port *first = ledger_find(site->ledger, a->guid),
				 *second = ledger_find(site->ledger, b->guid);
	return first && second && *first->name &&
	       strcasecmp(host_of(first->name).text, host_of(second->name).text) == 0;
}

static void choose(const struct site *site, struct node_list held, const char *word, bool *chosen, struct diags *diags)
{
	const struct node *first = nullptr;
	for (size_t i = 0; i < held.count; i++) {
		if (!node_is_called(held.at[i], word))
			continue;
		if (first && !are_one_host(site, first, held.at[i])) {
			diag_error(diags, (struct place){}, "ambiguous-port", "\"%s\" could be %s or %s", word,
				   node_label(first).text, node_label(held.at[i]).text);
			diag_fix(diags, "give port GUIDs; `policysm show names --held` lists them");
			return;
		}
		first = held.at[i];
		chosen[i] = true;
	}
	bool exists = first;
	each (node, site->fabric->nodes)
		exists = exists || (*node && node_is_called(*node, word));
	if (!exists)
		site_find_port(site, word, diags);
	else if (!first)
		diag_warning(diags, (struct place){}, "not-held", "no name is held for \"%s\"", word);
}

static enum exit_status build_held(struct site *site, const json_t *request, json_t *result, struct diags *diags)
{
	struct node_list all = nodes_in_order(site->fabric), held = {};
	each (node, all)
		if ((*node)->assigned.name_held)
			vec_push(&held, *node);
	bool *chosen = xcalloc(held.count, sizeof *chosen);
	each_json (word, request, "only")
		choose(site, held, json_string_value(word) ?: "", chosen, diags);
	json_t *list = json_array();
	for (size_t i = 0; i < held.count; i++)
		if (chosen[i] || !count_at(request, "only"))
			json_array_append_new(list, json_pack("{so ss ss}", "guid", guid_json(held.at[i]->guid), "was",
							      node_name(held.at[i]), "name", held.at[i]->description));
	if (!diags->errors)
		json_object_set(result, "accepted", list);
	json_decref(list);
	free(chosen);
	free(held.at);
	free(all.at);
	return diags->errors ? EXIT_TROUBLE : EXIT_FINE;
}

const struct report held_report = { "held", build_held, .on_standby = true };
