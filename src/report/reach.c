/*
 * Who could newly reach whom, and who no longer could.
 *
 * Hosts with the same keys before and after are one class, and classes whose reach changes alike are one set, so
 * the answer has about as many lines as the edit.
 */
#include "base/bits.h"
#include "report/preview.h"

constexpr size_t SETS_SHOWN = 8;
constexpr size_t SETS_IN_FULL = 32;

enum { BEFORE, AFTER };

struct host {
	const struct node *node;
	const struct assignment *keys[2];
};

struct class {
	const struct host *hosts;
	size_t count;
	uint64_t fingerprint; /* of the classes that its reach changes by */
	size_t reached; /* hosts in those */
};

typedef vec(uint32_t) class_list;

struct reach {
	vec(struct host) hosts;
	vec(struct class) classes;
	struct {
		class_list full, limited;
	} *holders[2]; /* by P_Key */
	uint64_t *changed, *scratch; /* sets of classes */
	int from, to;
};

static int compare_keys(const struct assignment *a, const struct assignment *b)
{
	if (a->keys.count != b->keys.count || !a->keys.count)
		return compare_numbers(a->keys.count, b->keys.count);
	return memcmp(a->keys.at, b->keys.at, a->keys.count * sizeof *a->keys.at);
}

static int compare_hosts(const void *left, const void *right)
{
	const struct host *a = left, *b = right;
	return compare_keys(a->keys[BEFORE], b->keys[BEFORE]) ?: compare_keys(a->keys[AFTER], b->keys[AFTER]);
}

static void classify(struct reach *reach, const struct preview *preview)
{
	each_node (node, preview->site->fabric)
		if (!node_is_switch(node) && !node_is_aggregation(node))
			vec_push(&reach->hosts,
				 (struct host){ node, { &node->assigned, &preview->plan->ports.at[node->id] } });
	if (reach->hosts.count)
		qsort(reach->hosts.at, reach->hosts.count, sizeof *reach->hosts.at, compare_hosts);
	each (host, reach->hosts) {
		if (host == reach->hosts.at || compare_hosts(host - 1, host))
			vec_push(&reach->classes, (struct class){ .hosts = host });
		reach->classes.at[reach->classes.count - 1].count++;
	}
	for (int when = BEFORE; when <= AFTER; when++) {
		auto holders = reach->holders[when] = xcalloc(PKEY_BASE + 1, sizeof **reach->holders);
		each (class, reach->classes) {
			each (key, class->hosts->keys[when]->keys) {
				class_list *list =
					*key & PKEY_FULL ? &holders[*key & PKEY_BASE].full : &holders[*key].limited;
				vec_push(list, class - reach->classes.at);
			}
		}
	}
	reach->changed = xcalloc(2 * BIT_WORDS(reach->classes.count), sizeof *reach->changed);
	reach->scratch = reach->changed + BIT_WORDS(reach->classes.count);
}

static void find_reached(const struct reach *reach, const struct class *class, int when, uint64_t *set)
{
	memset(set, 0, BIT_WORDS(reach->classes.count) * sizeof *set);
	each (key, class->hosts->keys[when]->keys) {
		each (other, reach->holders[when][*key & PKEY_BASE].full)
			bit_set(set, *other);
		if (*key & PKEY_FULL)
			each (other, reach->holders[when][*key & PKEY_BASE].limited)
				bit_set(set, *other);
	}
}

static void find_changed(struct reach *reach, const struct class *class)
{
	find_reached(reach, class, reach->to, reach->changed);
	find_reached(reach, class, reach->from, reach->scratch);
	for (size_t word = 0; word < BIT_WORDS(reach->classes.count); word++)
		reach->changed[word] &= ~reach->scratch[word];
}

/* Fills in the class's fingerprint, and returns how many ordered pairs of hosts start in it. */
static uint64_t measure(struct reach *reach, struct class *class)
{
	find_changed(reach, class);
	each_bit (other, reach->changed, reach->classes.count) {
		class->fingerprint =
			(class->fingerprint ^ class->fingerprint >> 29 ^ (other + 1)) * 0x9E37'79B9'7F4A'7C15;
		class->reached += reach->classes.at[other].count;
	}
	return class->count * (class->reached - bit_test(reach->changed, class - reach->classes.at));
}

/* Those that reach most go first, since their lines cover the others'. */
static int by_breadth(const void *left, const void *right)
{
	const struct class *a = *(struct class *const *)left, *b = *(struct class *const *)right;
	return compare_numbers(b->reached, a->reached) ?: compare_numbers(a->fingerprint, b->fingerprint);
}

static void add_hosts(struct node_list *nodes, const struct class *class)
{
	for (size_t i = 0; i < class->count; i++)
		vec_push(nodes, class->hosts[i].node);
}

static json_t *describe_set(const struct reach *reach, const struct preview *preview, struct class *const *set,
			    size_t count)
{
	struct node_list own = {}, others = {};
	for (size_t i = 0; i < count; i++)
		add_hosts(&own, set[i]);
	bool each_other = own.count > 1 && bit_test(reach->changed, *set - reach->classes.at);
	each_bit (other, reach->changed, reach->classes.count)
		if (by_breadth(&(struct class *){ &reach->classes.at[other] }, set))
			add_hosts(&others, &reach->classes.at[other]);
	json_t *entry = preview_ports(preview, own, json_object()),
	       *far = preview_ports(preview, others, json_object());
	json_object_del(far, "guids"); /* they would grow with the square of the change */
	json_object_update_new(entry, json_pack("{sb so}", "each_other", each_other, "others", far));
	vec_free(&own);
	vec_free(&others);
	return entry;
}

/* Reach goes both ways, so a set needs no line if every pair that it is in has been told from the other side. */
static bool is_told(const struct reach *reach, const uint64_t *told, struct class *const *set, size_t count)
{
	each_bit (other, reach->changed, reach->classes.count) {
		bool only_itself = count == 1 && *set == &reach->classes.at[other] && (*set)->count == 1;
		if (!bit_test(told, other) && !only_itself)
			return false;
	}
	return true;
}

static void reach_free(struct reach *reach)
{
	for (int when = BEFORE; when <= AFTER; when++) {
		for (unsigned pkey = 0; pkey <= PKEY_BASE; pkey++) {
			free(reach->holders[when][pkey].full.at);
			free(reach->holders[when][pkey].limited.at);
		}
		free(reach->holders[when]);
	}
	vec_free(&reach->hosts);
	vec_free(&reach->classes);
	free(reach->changed);
}

json_t *preview_reach(const struct preview *preview, bool gained)
{
	struct reach reach = { .from = gained ? BEFORE : AFTER, .to = gained ? AFTER : BEFORE };
	classify(&reach, preview);
	vec(struct class *) order = {};
	uint64_t pairs = 0, more = 0, *told = xcalloc(BIT_WORDS(reach.classes.count), sizeof *told);
	each (class, reach.classes) {
		pairs += measure(&reach, class);
		if (class->reached)
			vec_push(&order, class);
	}
	if (order.count)
		qsort(order.at, order.count, sizeof *order.at, by_breadth);

	json_t *sets = json_array();
	for (size_t first = 0, end = 0; first < order.count; first = end) {
		while (end < order.count && !by_breadth(&order.at[first], &order.at[end]))
			end++;
		find_changed(&reach, order.at[first]);
		if (is_told(&reach, told, &order.at[first], end - first))
			continue;
		if (json_array_size(sets) < (preview->in_full ? SETS_IN_FULL : SETS_SHOWN))
			json_array_append_new(sets, describe_set(&reach, preview, &order.at[first], end - first));
		else
			more++;
		for (size_t i = first; i < end; i++)
			bit_set(told, order.at[i] - reach.classes.at);
	}
	free(told);
	vec_free(&order);
	reach_free(&reach);
	return json_pack("{sI so sI}", "pairs", (json_int_t)(pairs / 2), "sets", sets, "more", (json_int_t)more);
}
