#include "policy/policy.h"

#include "policy/loader.h"
#include "policy/sieve.h"

static struct source copy_source(struct arena *arena, const struct source *source)
{
	char *text = arena_alloc(arena, source->length + 1, 1);
	if (source->length)
		memcpy(text, source->text, source->length);
	struct source copy = { .name = arena_text(arena, source->name), .text = text, .length = source->length };
	memcpy(copy.digest, digest_label(text, copy.length).text, sizeof copy.digest);
	return copy;
}

/* A key that was written into the policy by mistake must not reach a log by way of its line. */
static void hide_secrets(struct diags *diags)
{
	static const char *const signs[] = { "m_key:", "m_key ", "sa_key:", "sa_key ", "secret:" };
	for (size_t i = 0; i < countof(signs); i++)
		diags_hide_lines(diags, signs[i]);
	each (diag, diags->all)
		if (strcmp(diag->code, "bad-secret") == 0)
			diags_hide_lines(diags, "_file");
}

struct policy *policy_parse(const struct source *sources, size_t count, struct diags *diags)
{
	struct policy *policy = xcalloc(1, sizeof *policy);
	policy->sources.at = arena_alloc(&policy->arena, count, sizeof *sources);
	for (size_t i = 0; i < count; i++)
		policy->sources.at[policy->sources.count++] = copy_source(&policy->arena, &sources[i]);

	/* A list of its own, since the caller's would drop a mistake that it has already heard of. */
	struct diags found = {};
	struct loader loader = { .policy = policy, .diags = &found };
	struct documents documents = { .tree = &loader.scratch, .texts = &policy->arena, .diags = &found };
	scoped items roots = {};
	each (source, policy->sources) {
		const struct item *root =
			documents.weight <= POLICY_MAX_VALUES ? document_read(&documents, source) : nullptr;
		loader.incomplete |= !root;
		if (root)
			vec_push(&roots, root);
	}
	decode_section(&loader, &policy_root, roots.at, roots.count, policy);
	resolve_names(&loader);
	check_policy(&loader);

	vec_free(&loader.references);
	arena_free(&loader.scratch);
	if (found.errors) {
		policy_free(policy);
		policy = nullptr;
	} else {
		policy_sift(policy);
	}
	hide_secrets(&found);
	diags_sort(&found);
	diags_append(diags, &found);
	diags_free(&found);
	return policy;
}

struct policy *policy_built_in()
{
	static const char text[] = {
#embed "policy/default.yaml"
	};
	struct diags diags = {};
	struct policy *policy =
		policy_parse(&(struct source){ .name = "(built-in)", .text = text, .length = sizeof text }, 1, &diags);
	diags_free(&diags);
	if (!policy)
		abort();
	policy->built_in = true;
	return policy;
}

void policy_free(struct policy *policy)
{
	if (!policy)
		return;
	patterns_free(policy->patterns);
	arena_free(&policy->arena);
	free(policy);
}

bool ranges_contain(struct ranges ranges, uint64_t value)
{
	each (range, ranges)
		if (value >= range->first && value <= range->last)
			return true;
	return false;
}

int compare_places(struct place a, struct place b)
{
	return compare_numbers((uintptr_t)a.source, (uintptr_t)b.source)
		       ?: compare_numbers((uint64_t)a.line << 32 | a.column, (uint64_t)b.line << 32 | b.column);
}

static int pkey_against(const void *pkey, const void *partition)
{
	return *(const uint16_t *)pkey - (int)((const struct partition *)partition)->pkey.value;
}

const struct partition *policy_partition(const struct policy *policy, uint16_t pkey)
{
	pkey &= PKEY_BASE;
	return bsearch(&pkey, policy->partitions.at, policy->partitions.count, sizeof(struct partition), pkey_against);
}

const struct peer *policy_peer(const struct policy *policy, uint64_t port_guid)
{
	each (peer, policy->sm.peers)
		if (ranges_contain(peer->ports, port_guid))
			return peer;
	return nullptr;
}

uint8_t policy_priority(const struct policy *policy, uint64_t port_guid)
{
	const struct peer *peer = policy_peer(policy, port_guid);
	return peer && peer->priority.given ? peer->priority.value : policy->sm.priority.value;
}
