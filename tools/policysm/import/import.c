#include "base/file.h"
#include "policy/bounds.h"
#include "policysm/import/importer.h"

#include <errno.h>
#include <unistd.h>

static const char *const options[IMPORT_FILES] = { "--config", "--partitions", "--qos-policy", "--guid2lid",
						   "--node-name-map" };

struct run {
	struct import import;
	const struct import_request *request;
	const struct source *sources[IMPORT_FILES];
	bool opens_files, has_partitions;
};

/*
 * The file that the config names. Where it names none, OpenSM has a default, which lies beside the config; and so may
 * a copy of one that is not here. To miss that would be to import an open fabric.
 */
static const char *find_file(struct run *run, enum import_file file)
{
	static const char *const usual[IMPORT_FILES] = { [IMPORT_PARTITIONS] = "partitions.conf",
							 [IMPORT_QOS_POLICY] = "qos-policy.conf" };
	struct import *import = &run->import;
	struct token named = import->named[file];
	if (named.text && (access(named.text, F_OK) == 0 || errno != ENOENT))
		return named.text;
	const char *config = run->request->paths[IMPORT_CONFIG],
		   *name = named.text ? basename(named.text) : usual[file];
	if (!config || !name)
		return nullptr;
	char *beside = text_format("%.*s%s", (int)(basename(config) - config), config, name);
	const char *path = access(beside, F_OK) == 0 ? arena_text(&import->arena, beside) : nullptr;
	free(beside);
	if (path) {
		diag_warning(import->diags, named.at, "found-beside", "%s lies beside the config, and is read too",
			     path);
		diag_fix(import->diags, "if OpenSM uses another, give that with %s", options[file]);
	}
	return path;
}

static lines open_file(struct run *run, enum import_file file)
{
	struct import *import = &run->import;
	const char *path = run->request->paths[file] ?: run->opens_files ? find_file(run, file) : nullptr;
	struct token named = import->named[file];
	run->sources[file] = run->request->sources[file];
	if (path) {
		struct source *source = arena_alloc(&import->arena, 1, sizeof *source);
		char *text = file_read(source->name = path, POLICY_MAX_BYTES, &source->length);
		if (!text) {
			diag_error(import->diags, (struct place){ .source = source }, "unreadable",
				   "cannot read it: %s", strerror(errno));
			diag_fix(import->diags, "give %s a file of up to %zu MiB that this user may read",
				 options[file], POLICY_MAX_BYTES >> 20);
			return (lines){};
		}
		source->text = arena_copy(&import->arena, text, source->length + 1, 1);
		run->sources[file] = source;
		free(text);
	} else if (named.text && !run->sources[file] && file != IMPORT_PARTITIONS) {
		diag_warning(import->diags, named.at, "absent", "this file is not here, so nothing is taken from it");
		diag_fix(import->diags, "if the SM's host has it, give a copy with %s", options[file]);
	}
	return read_lines(import, run->sources[file]);
}

/* Errors other than losses, after which there is nothing to translate. */
static bool is_broken(const struct diags *diags)
{
	each (diag, diags->all)
		if (diag->is_error && strcmp(diag->code, "loss") != 0)
			return true;
	return diags->errors > DIAG_LIMIT;
}

static void translate(struct run *run)
{
	struct import *import = &run->import;
	bool has_qos_policy = run->request->paths[IMPORT_QOS_POLICY] || run->request->sources[IMPORT_QOS_POLICY];
	import_options(import, open_file(run, IMPORT_CONFIG), has_qos_policy);

	lines partitions = open_file(run, IMPORT_PARTITIONS);
	run->has_partitions = partitions.count;
	if (!partitions.count && !is_broken(import->diags)) {
		const struct source *given = run->sources[IMPORT_PARTITIONS];
		diag_warning(import->diags, given ? (struct place){ given, 1, 1 } : import->named[IMPORT_PARTITIONS].at,
			     "open-fabric", "%s, so as under OpenSM every port may reach every other",
			     given ? "this file has no rule" : "no partitions.conf was found");
		diag_fix(import->diags, "if the site has partitions, give their file with --partitions");
	}
	read_partitions(import, partitions);
	settle_index0(import);

	lines qos = import->qos || has_qos_policy ? open_file(run, IMPORT_QOS_POLICY) : (lines){};
	if (qos.count && !import->qos) {
		judge(import, qos.at->body.at, "the QoS policy", UNSUPPORTED,
		      "the config says qos FALSE, so as in OpenSM it is left out; say qos TRUE if OpenSM runs with -Q");
		qos.count = 0;
	}
	import_qos(import, qos);
	feed_starved_lanes(import);
	write_partitions(import);
	import_lids(import, open_file(run, IMPORT_GUID2LID));
	import_names(import, open_file(run, IMPORT_NAME_MAP));
}

static char *print_policy(const struct run *run, size_t *losses)
{
	char *text;
	size_t length, index;
	json_t *verdict;
	FILE *out = text_stream(&text, &length);
	fputs("# Imported from OpenSM. policysm.yaml(5) describes each key.\n", out);
	if (!run->has_partitions)
		fputs("# No partitions were found, so every port may reach every other.\n", out);
	else if (!get(run->import.policy, "sm.peers"))
		fputs("# With several SM hosts, list them under sm.peers: a fabric that keeps ports apart is handed to no other.\n",
		      out);
	json_array_foreach (run->import.verdicts, index, verdict) {
		if (json_is_true(get(verdict, "loss"))) {
			fprintf(out, "# Not carried over: %s: %s.\n", json_string_value(get(verdict, "key")),
				json_string_value(get(verdict, "detail")));
			++*losses;
		}
	}
	print_yaml(run->import.policy, out);
	fclose(out);
	return text;
}

/* OpenSM takes some settings that contradict each other. The loader's messages then show the translated line. */
static bool passes_loader(const char *text, struct diags *diags)
{
	struct policy *policy = policy_parse(
		&(struct source){ .name = "(the imported policy)", .text = text, .length = strlen(text) }, 1, diags);
	bool passes = policy;
	policy_free(policy);
	return passes;
}

json_t *import_opensm(const struct import_request *request, struct diags *diags)
{
	struct run run = { .request = request, .opens_files = true };
	struct import *import = &run.import;
	*import = (struct import){ .diags = diags,
				   .accept_losses = request->accept_losses,
				   .verdicts = json_array(),
				   .policy = json_pack("{ss}", "version", "1"),
				   .names = json_object(),
				   .pkeys = json_object() };
	import->partitions = arena_alloc(&import->arena, PKEY_BASE + 1, sizeof *import->partitions);
	for (size_t file = 0; file < IMPORT_FILES; file++)
		run.opens_files &= !request->sources[file];
	translate(&run);
	diags_hide_lines(diags, "_key");
	diags_hide_lines(diags, "seed");
	diags_sort(diags);

	json_t *result = nullptr;
	size_t losses = 0;
	char *text = is_broken(diags) ? nullptr : print_policy(&run, &losses);
	if (text && passes_loader(text, diags))
		result = json_pack("{ss sI sO}", "policy", text, "losses", (json_int_t)losses, "verdicts",
				   import->verdicts);
	free(text);
	for (unsigned pkey = 0; pkey <= PKEY_BASE; pkey++) {
		if (import->partitions[pkey]) {
			vec_free(&import->partitions[pkey]->ports);
			vec_free(&import->partitions[pkey]->groups);
		}
	}
	json_t *trees[] = { import->verdicts, import->policy, import->names, import->pkeys };
	for (size_t i = 0; i < countof(trees); i++)
		json_decref(trees[i]);
	arena_free(&import->arena);
	return result;
}
