/*
 * Who could newly reach whom, and who no longer could.
 *
 * Hosts with the same keys before and after are one class, and classes whose reach changes alike are one set, so
 * the answer has about as many lines as the edit.
 */
#include "base/bits.h"
#include "base/digest.h"
#include "report/preview.h"

constexpr size_t SETS_SHOWN = 8;
/* In full, sets are listed until they have named each host about this often: all of them could take its square. */
constexpr size_t MOST_MENTIONS = 16;

enum moment { BEFORE, AFTER };

struct class {
	const struct assignment *keys[2];
	struct node_list hosts;
	/* The classes that its reach changes by: how many hosts they have, the first of them, and a hash of all. */
	size_t reached, first;
	uint64_t fingerprint;
};

/* A class that has a key, with its membership bit. */
struct holder {
	uint32_t key, class;
};

struct reach {
	const struct preview *preview;
	struct node_list hosts; /* class by class */
	vec(struct class) classes;
	vec(struct holder) holders[2]; /* by key */
	uint64_t *changed, *scratch; /* sets of classes */
	enum moment with; /* when the pairs that are sought can talk */
};

static int compare_keys(const struct assignment *a, const struct assignment *b)
{
	for (size_t i = 0; i < MIN(a->keys.count, b->keys.count); i++)
		if (a->keys.at[i] != b->keys.at[i])
			return a->keys.at[i] - b->keys.at[i];
	return compare_numbers(a->keys.count, b->keys.count);
}

static int compare_hosts(const void *left, const void *right, void *after)
{
	const struct node *a = *(const struct node *const *)left, *b = *(const struct node *const *)right;
	const struct assignment *next = after;
	return compare_keys(&a->assigned, &b->assigned) ?: compare_keys(&next[a->id], &next[b->id]);
}

static int by_key(const void *left, const void *right)
{
	return (int)((const struct holder *)left)->key - (int)((const struct holder *)right)->key;
}

static void classify(struct reach *reach)
{
	struct assignment *after = reach->preview->plan->ports.at;
	each_node (node, reach->preview->site->fabric)
		if (!node_is_in_switch(node))
			vec_push(&reach->hosts, node);
	if (reach->hosts.count)
		qsort_r(reach->hosts.at, reach->hosts.count, sizeof *reach->hosts.at, compare_hosts, after);
	each (host, reach->hosts) {
		if (host == reach->hosts.at || compare_hosts(host - 1, host, after))
			vec_push(&reach->classes,
				 (struct class){ { &(*host)->assigned, &after[(*host)->id] }, .hosts.at = host });
		reach->classes.at[reach->classes.count - 1].hosts.count++;
	}
	for (enum moment when = BEFORE; when <= AFTER; when++) {
		each (class, reach->classes)
			each (key, class->keys[when]->keys)
				vec_push(&reach->holders[when], (struct holder){ *key, class - reach->classes.at });
		put_in_order(reach->holders[when], by_key);
	}
	reach->changed = xcalloc(2 * BIT_WORDS(reach->classes.count), sizeof *reach->changed);
	reach->scratch = reach->changed + BIT_WORDS(reach->classes.count);
}

static void add_holders(const struct reach *reach, enum moment when, uint16_t key, uint64_t *set)
{
	auto holders = reach->holders[when];
	for (size_t i = first_where(holder, holders, holder->key >= key); i < holders.count && holders.at[i].key == key;
	     i++)
		bit_set(set, holders.at[i].class);
}

static void find_reached(const struct reach *reach, const struct class *class, enum moment when, uint64_t *set)
{
	memset(set, 0, BIT_WORDS(reach->classes.count) * sizeof *set);
	each (key, class->keys[when]->keys) {
		add_holders(reach, when, *key | PKEY_FULL, set);
		if (*key & PKEY_FULL)
			add_holders(reach, when, *key & PKEY_BASE, set);
	}
}

static void find_changed(struct reach *reach, const struct class *class)
{
	find_reached(reach, class, reach->with, reach->changed);
	find_reached(reach, class, !reach->with, reach->scratch);
	for (size_t word = 0; word < BIT_WORDS(reach->classes.count); word++)
		reach->changed[word] &= ~reach->scratch[word];
}

/* Fills in what the class's reach changes by, and returns how many ordered pairs of hosts start in it. */
static uint64_t measure(struct reach *reach, struct class *class)
{
	find_changed(reach, class);
	class->first = bit_next(reach->changed, 0, reach->classes.count);
	class->reached = class->fingerprint = 0;
	each_bit (other, reach->changed, reach->classes.count) {
		class->fingerprint = digest_add(class->fingerprint, other);
		class->reached += reach->classes.at[other].hosts.count;
	}
	return class->hosts.count * (class->reached - bit_test(reach->changed, class - reach->classes.at));
}

/* Those that reach most go first, since their lines cover the others'. */
static int by_breadth(const void *left, const void *right)
{
	const struct class *a = *(struct class *const *)left, *b = *(struct class *const *)right;
	return compare_numbers(b->reached, a->reached) ?: compare_numbers(a->first, b->first) ?: compare_numbers(a->fingerprint, b->fingerprint);
}

static json_t *describe_set(const struct reach *reach, struct class *const *set, size_t count)
{
	scoped struct node_list own = {}, others = {};
	for (size_t i = 0; i < count; i++)
		each (host, set[i]->hosts)
			vec_push(&own, *host);
	each_bit (other, reach->changed, reach->classes.count)
		if (by_breadth(&(struct class *){ &reach->classes.at[other] }, set))
			each (host, reach->classes.at[other].hosts)
				vec_push(&others, *host);
	bool each_other = own.count > 1 && bit_test(reach->changed, *set - reach->classes.at);
	return object_put(preview_names(reach->preview, own), "each_other", each_other, "others",
			  preview_names(reach->preview, others));
}

/* Reach goes both ways, so a set needs no line if every pair that it is in has been told from the other side. */
static bool is_told(const struct reach *reach, const uint64_t *told, struct class *const *set, size_t count)
{
	each_bit (other, reach->changed, reach->classes.count) {
		bool only_itself = count == 1 && *set == &reach->classes.at[other] && (*set)->hosts.count == 1;
		if (!bit_test(told, other) && !only_itself)
			return false;
	}
	return true;
}

static json_t *describe_pairs(struct reach *reach, enum moment with)
{
	reach->with = with;
	scoped vec(struct class *) order = {};
	uint64_t pairs = 0, more = 0, mentions = 0;
	scoped uint64_t *told = xcalloc(BIT_WORDS(reach->classes.count), sizeof *told);
	each (class, reach->classes) {
		pairs += measure(reach, class);
		if (class->reached)
			vec_push(&order, class);
	}
	put_in_order(order, by_breadth);

	json_t *sets = json_array();
	for (size_t first = 0, end = 0; first < order.count; first = end) {
		while (end < order.count && !by_breadth(&order.at[first], &order.at[end]))
			end++;
		find_changed(reach, order.at[first]);
		if (is_told(reach, told, &order.at[first], end - first))
			continue;
		mentions += order.at[first]->reached;
		if (json_array_size(sets) < SETS_SHOWN ||
		    (reach->preview->in_full && mentions <= MOST_MENTIONS * MAX(reach->hosts.count, 1000)))
			array_add(sets, describe_set(reach, &order.at[first], end - first));
		else
			more++;
		for (size_t i = first; i < end; i++)
			bit_set(told, order.at[i] - reach->classes.at);
	}
	return object_of("pairs", pairs / 2, "sets", sets, "more", more);
}

json_t *preview_reach(const struct preview *preview)
{
	struct reach reach = { .preview = preview };
	classify(&reach);
	json_t *result = object_of("gained", describe_pairs(&reach, AFTER), "lost", describe_pairs(&reach, BEFORE));
	free(reach.holders[BEFORE].at);
	free(reach.holders[AFTER].at);
	free(reach.hosts.at);
	free(reach.classes.at);
	free(reach.changed);
	return result;
}
