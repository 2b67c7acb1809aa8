/*
 * Reading and writing switches' multicast tables.
 *
 * Joins go on changing the trees while a round runs, so a round works towards `goal`, a copy taken at one instant.
 * It removes everywhere before it adds anywhere, so what the switches hold is always part of a single tree.
 */
#include "base/bits.h"
#include "sm/engine.h"

static unsigned block_capacity(const struct node *node)
{
	return howmany(MIN(field_get(node->switch_info, IB_SW_MCAST_FDB_CAP_F), MLID_MAX + 1 - MLID_FIRST), MFT_BLOCK);
}

static bool has_top(const struct node *node)
{
	return node_capabilities(node) & CAP_MULTICAST_TOP;
}

/*
 * How many blocks the switch may be using. A top below 0xBFFF is no limit. One with no unicast table has just booted,
 * and is taken to be blank, unless an SM may have written to it since without knowing.
 */
static unsigned blocks_in_use(const struct sm *sm, const struct node *node)
{
	unsigned top = field_get(node->switch_info, IB_SW_MCAST_FDB_TOP_F);
	if (!switch_top(node->switch_info) && (sm->round.is_cold || has_top(node)))
		return 0;
	if (!has_top(node) || top < MLID_FIRST - 1)
		return block_capacity(node);
	return MIN(howmany(top + 1 - MLID_FIRST, MFT_BLOCK), block_capacity(node));
}

/* Above its top, a switch may hold what an earlier SM left, so blocks are read before the top rises over them. */
static unsigned blocks_to_know(const struct sm *sm, const struct node *node)
{
	unsigned blocks = node->progress->mft_stale ? blocks_in_use(sm, node) : node->progress->mft_blocks;
	return has_top(node) ? MAX(blocks, MIN(sm->round.mft_blocks, block_capacity(node))) : blocks;
}

static uint32_t modifier_of(const struct node *node, unsigned index)
{
	return index % node_mft_positions(node) << 28 | index / node_mft_positions(node);
}

static struct mft_block *block_of(const struct smp *smp)
{
	return node_mft_make(smp->node, smp->modifier & 0x1FF, smp->modifier >> 28);
}

static void block_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	static const uint16_t empty[MFT_BLOCK];
	struct node *node = smp->node;
	if (!round_succeeded(sm, smp, result))
		return;
	uint16_t masks[MFT_BLOCK];
	words_swap(masks, answer, MFT_BLOCK);
	unsigned block = smp->modifier & 0x1FF;
	const struct mft_block *known = node_mft_find(node, block, smp->modifier >> 28);
	if (memcmp(masks, known ? known->held : empty, sizeof masks) == 0)
		return;
	if (node->serving && block < node->progress->mft_blocks && !node->progress->behind)
		audit_drift(sm, node, "has multicast routes that this SM did not write");
	memcpy(block_of(smp)->held, masks, sizeof masks);
}

static bool next_read(struct sm *sm, struct node *node, struct smp *smp)
{
	struct progress *progress = node->progress;
	unsigned positions = node_mft_positions(node);
	progress->cursor = MAX(progress->cursor, progress->mft_stale ? 0 : progress->mft_blocks * positions);
	if (!sm->may_write || progress->step_refused || progress->cursor >= blocks_to_know(sm, node) * positions)
		return false;
	*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_MCAST_FT,
			     .modifier = modifier_of(node, progress->cursor++), .done = block_read };
	return true;
}

static void finish_reading(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	if (!sm->may_write || progress->step_refused)
		return;
	unsigned read = blocks_to_know(sm, node);
	/* What was not read is above the top, or on a switch that has just booted. */
	for (size_t i = read * node_mft_positions(node); progress->mft_stale && i < node->mft.count; i++)
		if (node->mft.at[i])
			memset(node->mft.at[i]->held, 0, sizeof node->mft.at[i]->held);
	progress->mft_blocks = has_top(node) ? read : block_capacity(node);
	progress->mft_stale = false;
}

const struct step read_mft_step = { "read the multicast routes of", .switches_only = true, .next = next_read,
				    .finish = finish_reading };

void multicast_fix_goals(struct sm *sm)
{
	unsigned blocks = howmany(mcast_top(sm->mcast) + 1U - MLID_FIRST, MFT_BLOCK);
	each (node, sm->fabric->switches)
		if (blocks > sm->round.mft_blocks && has_top(*node))
			fabric_touch(sm->fabric, *node);
	sm->round.mft_blocks = MAX(sm->round.mft_blocks, blocks);
	round_collect(sm, false);
	each (id, sm->round.work) {
		each (block, node_by_id(sm, *id)->mft) {
			if (*block)
				memcpy((*block)->goal, (*block)->planned, sizeof(*block)->goal);
		}
	}
}

static void block_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	uint16_t sent[MFT_BLOCK];
	words_swap(sent, smp->data, MFT_BLOCK);
	if (result == SMP_ANSWERED && memcmp(answer, smp->data, sizeof smp->data) != 0)
		result = SMP_REFUSED;
	if (result == SMP_REFUSED)
		unicast_doubt(smp->node);
	bool taken = round_succeeded(sm, smp, result);
	struct mft_block *block = block_of(smp);
	for (unsigned i = 0; i < MFT_BLOCK; i++)
		block->held[i] = taken ? sent[i] : block->held[i] | sent[i];
	smp->node->progress->mft_stale |= !taken;
}

/* Whether there may be a switch at its far end. One that has never answered still forwards. */
static bool may_be_trunk(const struct port *port)
{
	return port_is_trunk(port) || (port->number && !port->peer && port->state > LINK_INIT);
}

/* No branch lies on such a link, so that it closes no loop as it comes up. */
static bool is_rising_trunk(const struct port *port)
{
	return port_is_trunk(port) && link_state_of(port) != LINK_ACTIVE;
}

static uint16_t mask_of(const struct node *node, unsigned position, bool (*test)(const struct port *))
{
	uint16_t mask = 0;
	for (unsigned bit = 0; bit < MFT_PORTS; bit++) {
		const struct port *port = node_port(node, position * MFT_PORTS + bit);
		mask |= (port && test(port)) << bit;
	}
	return mask;
}

bool multicast_uses(const struct port *port)
{
	const struct node *node = port->node;
	for (size_t index = port->number / MFT_PORTS; index < node->mft.count; index += node_mft_positions(node))
		for (unsigned i = 0; node->mft.at[index] && i < MFT_BLOCK; i++)
			if (node->mft.at[index]->held[i] >> port->number % MFT_PORTS & 1)
				return true;
	return false;
}

static void wanted_masks(const struct sm *sm, const struct node *node, unsigned index, bool growing, uint16_t *masks)
{
	const struct mft_block *block = node->mft.at[index];
	unsigned positions = node_mft_positions(node), first = index / positions * MFT_BLOCK;
	uint16_t rising = mask_of(node, index % positions, is_rising_trunk);
	for (unsigned i = 0; i < MFT_BLOCK; i++) {
		masks[i] = block->goal[i] & (growing ? UINT16_MAX : block->held[i]) & ~rising;
		if (growing && sm->round.withholds_mlids && bit_test(sm->round.withheld_mlids, first + i))
			masks[i] &= block->held[i] | ~mask_of(node, index % positions, port_is_trunk);
		node->progress->behind |= growing && masks[i] != block->goal[i];
	}
}

static bool next_write(struct sm *sm, struct node *node, struct smp *smp, bool growing)
{
	struct progress *progress = node->progress;
	while (progress->cursor < node->mft.count) {
		unsigned index = progress->cursor++;
		const struct mft_block *block = node->mft.at[index];
		if (!block || (!progress->thorough && memcmp(block->held, block->goal, sizeof block->held) == 0))
			continue;
		uint16_t masks[MFT_BLOCK];
		wanted_masks(sm, node, index, growing, masks);
		if (memcmp(masks, block->held, sizeof masks) == 0 ||
		    index >= block_capacity(node) * node_mft_positions(node))
			continue;
		/* A switch with no unicast table is taken to be blank, so it must stay so until it has one. */
		if (progress->mft_stale || (growing && !node->lft.count)) {
			progress->behind = true;
			return false;
		}
		*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_MCAST_FT, .modifier = modifier_of(node, index),
				     .set = true, .done = block_written };
		words_swap(smp->data, masks, MFT_BLOCK);
		return true;
	}
	return false;
}

static bool next_prune(struct sm *sm, struct node *node, struct smp *smp)
{
	return next_write(sm, node, smp, false);
}

static bool next_growth(struct sm *sm, struct node *node, struct smp *smp)
{
	return next_write(sm, node, smp, true);
}

/* Whether another switch sends it this MLID, is about to, or cannot be known not to. */
static bool is_fed(const struct node *node, size_t mlid_index)
{
	each_port (port, node) {
		const struct port *peer = port->peer;
		if (!may_be_trunk(port))
			continue;
		if (!peer || peer->node->progress->mft_stale)
			return true;
		const struct mft_block *block =
			node_mft_find(peer->node, mlid_index / MFT_BLOCK, peer->number / MFT_PORTS);
		unsigned i = mlid_index % MFT_BLOCK;
		if (block && (block->held[i] | block->goal[i]) >> peer->number % MFT_PORTS & 1)
			return true;
	}
	return false;
}

static void note_unpruned(struct round *round, const struct node *node)
{
	unsigned positions = node_mft_positions(node);
	for (size_t index = 0; index < (size_t)round->mft_blocks * positions; index++) {
		const struct mft_block *block = index < node->mft.count ? node->mft.at[index] : nullptr;
		uint16_t trunks = mask_of(node, index % positions, may_be_trunk);
		for (size_t i = 0, first = index / positions * MFT_BLOCK; trunks && i < MFT_BLOCK; i++) {
			uint16_t held = !node->progress->mft_blocks && node->progress->mft_stale ? UINT16_MAX
					: block							 ? block->held[i]
												 : 0;
			if (held & ~(block ? block->goal[i] : 0) & trunks && is_fed(node, first + i)) {
				bit_set(round->withheld_mlids, first + i);
				round->withholds_mlids = true;
			}
		}
	}
}

/*
 * Where a branch could not be cut, or a table never read, a new branch might close a loop with it. Such a tree gains
 * no trunk meanwhile.
 */
static void find_unpruned(struct sm *sm)
{
	struct round *round = &sm->round;
	memset(round->withheld_mlids, 0, sizeof round->withheld_mlids);
	round->withholds_mlids = false;
	each (id, round->work) {
		const struct node *node = node_by_id(sm, *id);
		if (node_is_switch(node) && (node->progress->behind || node->progress->mft_stale))
			note_unpruned(round, node);
	}
}

const struct step prune_step = { "write the multicast routes of", .switches_only = true, .next = next_prune };
const struct step grow_step = { "write the multicast routes of", .switches_only = true, .enter = find_unpruned,
				.next = next_growth };
