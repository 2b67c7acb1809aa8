/* Writing the alias GUIDs that the SA has granted to their ports. */
#include "sm/engine.h"

static void fill_block(const struct node *node, unsigned block, uint8_t *data)
{
	for (size_t i = 0; i < GUID_BLOCK; i++) {
		uint64_t guid = htobe64(node_guid_in(node, block * GUID_BLOCK + i));
		memcpy(data + i * sizeof guid, &guid, sizeof guid);
	}
}

static void block_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *)
{
	uint8_t wanted[sizeof smp->data];
	fill_block(smp->node, smp->modifier, wanted);
	bool current = memcmp(wanted, smp->data, sizeof wanted) == 0; /* the SA may have granted more meanwhile */
	if (result == SMP_REFUSED && smp->status == UMAD_STATUS_METHOD_NOT_SUPPORTED)
		log_request(sm->log, smp->node->guid, "%s asked for alias GUIDs, but cannot hold any",
			    node_label(smp->node).text);
	else if (!round_succeeded(sm, smp, result))
		return;
	if (current)
		smp->node->alias_blocks_due &= ~(1U << smp->modifier);
}

static bool next_block(struct sm *, struct node *node, struct smp *smp)
{
	while (node->alias_blocks_due && node->progress->cursor < 32) {
		unsigned block = node->progress->cursor++;
		if (node->alias_blocks_due >> block & 1) {
			*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_GUID_INFO, .modifier = block, .set = true,
					     .done = block_written };
			fill_block(node, block, smp->data);
			return true;
		}
	}
	return false;
}

const struct step aliases_step = { "give alias GUIDs to", .next = next_block };
