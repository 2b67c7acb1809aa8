/*
 * Which partitions get index0. OpenSM decides for each port, by the order of the file. A policy marks whole partitions,
 * and a port in several takes the lowest P_Key. So those that win a port are marked, and any port that then differs is
 * a loss.
 */
#include "base/bits.h"
#include "policysm/import/importer.h"

/* A port that the file names, which is taken for an adapter; or with no mentions, all the others of a kind. */
struct subject {
	size_t kind;
	list(struct mention) mentions;
	uint16_t pkey; /* at its index 0 under OpenSM */
};

static int by_guid(const void *left, const void *right)
{
	const struct mention *a = left, *b = right;
	return compare_numbers(a->guid, b->guid);
}

/* The last mention with indx0 wins, unless the same partition names the port again without it. */
static uint16_t opensm_choice(const struct import *import, const struct subject *subject)
{
	struct mention claim = import->kind_claims[subject->kind];
	each (mention, subject->mentions)
		if (mention->index0 && mention->order > claim.order)
			claim = *mention;
	bool stands = claim.index0 && import->partitions[claim.pkey]->kinds[subject->kind].order <= claim.order;
	each (mention, subject->mentions)
		stands &= mention->pkey != claim.pkey || mention->order <= claim.order;
	return stands ? claim.pkey : PKEY_DEFAULT;
}

static uint16_t kind_choice(const struct import *import, size_t kind)
{
	uint16_t pkey = 1;
	for (; pkey < PKEY_DEFAULT; pkey++) {
		const struct old_partition *partition = import->partitions[pkey];
		if (partition && partition->index0 && partition->kinds[kind].membership)
			break;
	}
	return pkey;
}

static void report(struct import *import, const struct subject *subject, const struct old_partition *taker)
{
	static const char *const kinds[KINDS] = { "adapters", "switches", "routers" };
	const struct mention *port = subject->mentions.at;
	struct label who = !port	? label_format("%s", kinds[subject->kind])
			   : port->guid ? label_format("0x%016" PRIx64, port->guid)
					: label_format("the SM's port");
	judge(import, taker->at, label_format("indx0 of %s", taker->name).text, LOST,
	      "index0 is for a whole partition, so it takes index 0 from \"%s\" on some ports, such as %s",
	      import->partitions[subject->pkey]->name, who.text);
}

void settle_index0(struct import *import)
{
	scoped vec(struct mention) all = {};
	for (unsigned pkey = 1; pkey <= PKEY_BASE; pkey++)
		if (import->partitions[pkey])
			each (port, import->partitions[pkey]->ports)
				vec_push(&all, *port);
	put_in_order(all, by_guid);

	scoped vec(struct subject) subjects = {};
	each (port, all) {
		if (port == all.at || port->guid != port[-1].guid)
			vec_push(&subjects, (struct subject){ .kind = ADAPTERS, .mentions.at = port });
		subjects.at[subjects.count - 1].mentions.count++;
	}
	for (size_t kind = 0; kind < KINDS; kind++)
		vec_push(&subjects, (struct subject){ .kind = kind });
	each (subject, subjects) {
		subject->pkey = opensm_choice(import, subject);
		import->partitions[subject->pkey]->index0 = subject->pkey != PKEY_DEFAULT;
	}

	uint16_t by_kind[KINDS];
	for (size_t kind = 0; kind < KINDS; kind++)
		by_kind[kind] = kind_choice(import, kind);
	uint64_t reported[BIT_WORDS(PKEY_BASE + 1)] = {};
	each (subject, subjects) {
		uint16_t pkey = by_kind[subject->kind];
		each (mention, subject->mentions)
			if (import->partitions[mention->pkey]->index0)
				pkey = MIN(pkey, mention->pkey);
		if (pkey != subject->pkey && !bit_test(reported, pkey)) {
			bit_set(reported, pkey);
			report(import, subject, import->partitions[pkey]);
		}
	}
}
