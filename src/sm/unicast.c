/* Reading and writing switches' linear forwarding tables, and the SwitchInfo that puts tables to use. */
#include "sm/engine.h"

static unsigned lft_capacity(const struct node *node)
{
	return MIN(field_get(node->switch_info, IB_SW_LINEAR_FDB_CAP_F), LID_MAX + 1);
}

/* The LIDs that the switch uses its table for. */
static unsigned lids_in_use(const struct node *node)
{
	unsigned top = switch_top(node->switch_info);
	return top ? MIN(top + 1, lft_capacity(node)) : 0;
}

static void doubt_blocks(struct progress *progress, unsigned first, unsigned end)
{
	progress->doubt_first = progress->doubt_end ? MIN(progress->doubt_first, first) : first;
	progress->doubt_end = MAX(progress->doubt_end, end);
}

void unicast_doubt(struct node *node)
{
	doubt_blocks(node->progress, 0, 1);
}

static void resize_table(struct node *node, unsigned blocks)
{
	struct progress *progress = node->progress;
	node->lft.at = xresize(node->lft.at, progress->lft_blocks, blocks, LFT_BLOCK);
	if (blocks > progress->lft_blocks)
		memset(node->lft.at + progress->lft_blocks * LFT_BLOCK, NO_ROUTE,
		       (blocks - progress->lft_blocks) * LFT_BLOCK);
	progress->lft_blocks = blocks;
	node->lft.count = MIN(node->lft.count, blocks * LFT_BLOCK);
}

static void set_refusing(struct sm *sm, struct node *node, bool refusing)
{
	if (node->progress->refusing == refusing)
		return;
	log_event(sm->log, "%s %s", node_label(node).text,
		  refusing ? "does not take its forwarding table; routes go around it"
			   : "takes its forwarding table again");
	node->progress->refusing = refusing;
	sm->round.routes_due = sm->round.trees_due = true;
}

static bool table_access_succeeded(struct sm *sm, const struct smp *smp, enum smp_result result)
{
	if (round_succeeded(sm, smp, result))
		return true;
	if (result != SMP_DEFERRED) {
		smp->node->progress->step_over = true;
		smp->node->progress->barred |= 1ULL << sm->round.index;
		set_refusing(sm, smp->node, true);
	}
	return false;
}

static void block_read(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	if (!table_access_succeeded(sm, smp, result))
		return;
	size_t first = smp->modifier * LFT_BLOCK,
	       known = first < node->lft.count ? MIN(LFT_BLOCK, node->lft.count - first) : 0;
	if (memcmp(node->lft.at + first, answer, known) != 0 && !node->progress->doubt_end) {
		audit_drift(sm, node, "has routes that this SM did not write");
		node->progress->must_erase = true;
	}
	memcpy(node->lft.at + first, answer, LFT_BLOCK);
}

static bool next_read(struct sm *sm, struct node *node, struct smp *smp)
{
	struct progress *progress = node->progress;
	if (!progress->lft_stale || !sm->may_write)
		return false;
	if (!progress->cursor)
		resize_table(node, howmany(lids_in_use(node), LFT_BLOCK));
	if (progress->cursor == progress->lft_blocks)
		return false;
	*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_LINEAR_FT, .modifier = progress->cursor++,
			     .done = block_read };
	return true;
}

static void finish_reading(struct sm *sm, struct node *node)
{
	if (!node->progress->lft_stale || !sm->may_write)
		return;
	node->progress->lft_stale = false;
	node->progress->doubt_end = 0;
	node->lft.count = lids_in_use(node);
}

const struct step read_lft_step = { "read the routes of", .switches_only = true, .next = next_read,
				    .finish = finish_reading };

static void block_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	unsigned first = smp->modifier * LFT_BLOCK;
	if (result == SMP_ANSWERED && memcmp(answer, smp->data, MIN(LFT_BLOCK, lft_capacity(node) - first)) != 0)
		result = SMP_REFUSED;
	if (table_access_succeeded(sm, smp, result))
		memcpy(node->lft.at + first, smp->data, LFT_BLOCK);
	else
		doubt_blocks(node->progress, smp->modifier, smp->modifier + 1);
}

static const uint8_t *planned_table(const struct sm *sm, const struct node *node)
{
	return sm->routes_summary.proved ? routes_table(sm->routes, node) : nullptr;
}

/*
 * A block that differs only by routes to LIDs that have left, as a restart finds them, is not worth a Set on every
 * switch. Those are erased at their own switch, and elsewhere only if they could close a credit loop.
 */
static bool needs_writing(struct node *node, const uint8_t *wanted, const uint8_t *held)
{
	if (memcmp(wanted, held, LFT_BLOCK) == 0)
		return false;
	for (unsigned i = 0; i < LFT_BLOCK; i++) {
		if (wanted[i] == held[i])
			continue;
		const struct port *port = node_port(node, held[i]);
		if (wanted[i] != NO_ROUTE || node->progress->must_erase || !port || !port_is_trunk(port))
			return true;
	}
	node->progress->has_leftovers = true;
	return false;
}

static bool next_write(struct sm *sm, struct node *node, struct smp *smp)
{
	struct progress *progress = node->progress;
	const uint8_t *table = planned_table(sm, node);
	progress->behind |= progress->lft_stale || !table;
	if (progress->lft_stale || !table)
		return false;
	unsigned planned = MIN(routes_top(sm->routes) / LFT_BLOCK + 1U, howmany(lft_capacity(node), LFT_BLOCK));
	if (planned > progress->lft_blocks) {
		doubt_blocks(progress, progress->lft_blocks, planned);
		resize_table(node, planned);
	}
	uint8_t nowhere[LFT_BLOCK];
	memset(nowhere, NO_ROUTE, sizeof nowhere);
	while (progress->cursor < progress->lft_blocks) {
		unsigned block = progress->cursor++;
		const uint8_t *wanted = block < planned ? table + block * LFT_BLOCK : nowhere;
		bool doubted = block >= progress->doubt_first && block < progress->doubt_end;
		if (doubted || needs_writing(node, wanted, node->lft.at + block * LFT_BLOCK)) {
			*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_LINEAR_FT, .modifier = block, .set = true,
					     .done = block_written };
			memcpy(smp->data, wanted, LFT_BLOCK);
			return true;
		}
	}
	return false;
}

static void finish_writing(struct sm *sm, struct node *node)
{
	struct progress *progress = node->progress;
	if (progress->lft_stale || !planned_table(sm, node))
		return;
	progress->has_leftovers &= !progress->must_erase;
	progress->doubt_end = progress->must_erase = 0;
}

/* Only once its top is right too has a switch taken its table. */
static void finish_all(struct sm *sm, struct node *node)
{
	finish_writing(sm, node);
	if (!node->progress->lft_stale && !node->progress->doubt_end && node->lft.count && !node->progress->top_refused)
		set_refusing(sm, node, false);
}

static bool next_new_write(struct sm *sm, struct node *node, struct smp *smp)
{
	return (!node->serving || !node->lft.count) && next_write(sm, node, smp);
}

static void finish_new(struct sm *sm, struct node *node)
{
	if (!node->serving || !node->lft.count)
		finish_writing(sm, node);
}

const struct step new_lft_step = { "write the routes of", .switches_only = true, .next = next_new_write,
				   .finish = finish_new };
const struct step lft_step = { "write the routes of", .switches_only = true, .next = next_write, .finish = finish_all };

/* A top never covers a block that is not yet known, and never falls: that would cost a Set on every switch. */
static void wanted_switch_info(const struct sm *sm, const struct node *node, uint8_t *info)
{
	const struct progress *progress = node->progress;
	unsigned top = switch_top(node->switch_info);
	if (!progress->lft_stale && !progress->doubt_end && progress->lft_blocks)
		top = MIN(progress->lft_blocks * LFT_BLOCK, lft_capacity(node)) - 1;
	memcpy(info, node->switch_info, SWITCH_INFO_SIZE);
	field_set(info, IB_SW_LINEAR_FDB_TOP_F, top);
	field_set(info, IB_SW_LIFE_TIME_F, sm->policy->links.switch_life.value);
	if (node_capabilities(node) & CAP_MULTICAST_TOP && !progress->mft_stale) {
		unsigned mlids = MIN(progress->mft_blocks * MFT_BLOCK, field_get(info, IB_SW_MCAST_FDB_CAP_F));
		field_set(info, IB_SW_MCAST_FDB_TOP_F, MIN(MLID_FIRST - 1 + mlids, MLID_MAX));
	}
}

static uint64_t switch_info_digest(const struct node *node, const uint8_t *wanted)
{
	return digest_bytes(digest_bytes(0, wanted, SWITCH_INFO_SIZE), node->switch_info, SWITCH_INFO_SIZE);
}

static void switch_info_written(struct sm *sm, struct smp *smp, enum smp_result result, const uint8_t *answer)
{
	struct node *node = smp->node;
	if (result == SMP_ANSWERED && switch_top(answer) != switch_top(smp->data))
		result = SMP_REFUSED;
	node->progress->top_refused = !table_access_succeeded(sm, smp, result);
	if (node->progress->top_refused)
		return;
	bool is_first_top = !switch_top(node->switch_info) && !sm->round.is_cold;
	node_update_switch_info(node, answer);
	/* From now on, its top no longer shows whether it has restarted since it was read. */
	if (field_get(answer, IB_SW_STATE_CHANGE_F) && is_first_top)
		survey_all_of(sm, node);
	else if (field_get(answer, IB_SW_STATE_CHANGE_F))
		survey_node(sm, node, NEED_SWITCH_INFO);
	field_set(node->switch_info, IB_SW_STATE_CHANGE_F, 0);
	if (!node->progress->lft_stale)
		node->lft.count = MIN(lids_in_use(node), node->progress->lft_blocks * LFT_BLOCK);
	uint8_t wanted[SWITCH_INFO_SIZE];
	wanted_switch_info(sm, node, wanted);
	node->progress->switch_info_written = switch_info_digest(node, wanted);
}

static bool next_switch_info(struct sm *sm, struct node *node, struct smp *smp)
{
	uint8_t wanted[SWITCH_INFO_SIZE];
	if (node->progress->cursor++)
		return false;
	wanted_switch_info(sm, node, wanted);
	if (memcmp(wanted, node->switch_info, sizeof wanted) == 0 ||
	    switch_info_digest(node, wanted) == node->progress->switch_info_written) {
		node->progress->top_refused = false;
		return false;
	}
	*smp = (struct smp){ node, .attribute = UMAD_SM_ATTR_SWITCH_INFO, .set = true, .done = switch_info_written };
	memcpy(smp->data, wanted, sizeof wanted);
	field_set(smp->data, IB_SW_STATE_CHANGE_F, 0); /* a 1 would erase an event */
	return true;
}

const struct step switch_info_step = { "set the table sizes of", .switches_only = true, .next = next_switch_info };
