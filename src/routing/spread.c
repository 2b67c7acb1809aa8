/*
 * Fills whole tables at a few nanoseconds an entry.
 *
 * Distances are found between switches, all targets at once. Each LID then has a ticket, and where a switch has
 * several equally short ways it takes one digit of the ticket: leaves the lowest, the level above the next, as in
 * D-mod-k. That is perfect on a regular fat tree, a fair start elsewhere, and changes little when a cable does.
 */
#include "base/digest.h"
#include "routing/graph.h"

constexpr size_t LANES = 16; /* loops of this fixed length become vector instructions */
#ifdef __x86_64__
#define WIDE [[gnu::target_clones("avx2", "default")]]
#else
#define WIDE
#endif
constexpr int16_t UP = 0x2000; /* in a distance: the path starts upwards, which is worse than any way down */
constexpr int16_t FAR = 0x7000;
constexpr unsigned UNSEEN = UINT16_MAX;

struct seat {
	unsigned level; /* hops from the nearest leaf */
	unsigned divider; /* of tickets: the number of ways by which traffic from the leaves has been split */
	unsigned pod, place; /* the last in ticket order */
	unsigned column;
	unsigned tickets; /* how many its hosts take, with those kept for hosts to come */
};

struct ticket {
	uint32_t number;
	uint16_t lid;
};

struct spread {
	struct graph *graph;
	struct seat *seats; /* by switch */
	uint16_t *homes; /* the switches in ticket order; then by column, only those with LIDs to route */
	size_t columns;
	struct ticket *tickets; /* by column */
	size_t *first_ticket; /* of each column, and the end */
	int16_t *distances; /* a row of columns for each switch, after one of padding */
	size_t stride;
	int16_t *changes; /* by column: other ways lead there than to the one before */
	uint8_t *table; /* the one being filled, over that of the switch before */
	uint64_t *dealt; /* by column: a digest of the choice that filled it */
};

/* Finishes a breadth-first search from the switches of level 0, and lists the switches in the order reached. */
static size_t find_levels(struct spread *spread, uint16_t *queue)
{
	size_t count = 0;
	for (size_t at = 0; at < spread->graph->switches.count; at++)
		if (!spread->seats[at].level)
			queue[count++] = at;
	for (size_t i = 0; i < count; i++) {
		each_channel (channel, &spread->graph->switches.at[queue[i]]) {
			if (channel->use && spread->seats[channel->to].level == UNSEEN) {
				spread->seats[channel->to].level = spread->seats[queue[i]].level + 1;
				queue[count++] = channel->to;
			}
		}
	}
	return count;
}

/* Lists a switch's channels: one to each neighbour, then each one's second, and so on. */
static size_t list_channels(const struct vertex *vertex, const struct channel **channels)
{
	size_t count = 0;
	each_channel (channel, vertex) {
		if (!channel->use)
			continue;
		size_t i = count++;
		for (; i && (channels[i - 1]->strand - channel->strand ?: channels[i - 1]->to - channel->to) > 0; i--)
			channels[i] = channels[i - 1];
		channels[i] = channel;
	}
	return count;
}

static unsigned ways_up(const struct spread *spread, unsigned at)
{
	unsigned ways = 0;
	each_channel (channel, &spread->graph->switches.at[at])
		ways += !channel->strand && spread->seats[channel->to].level > spread->seats[at].level;
	return ways;
}

/* The first of the leaves with hosts that a switch is cabled to, or else the number of switches. */
static unsigned first_leaf(const struct spread *spread, unsigned at)
{
	const struct vertex *switches = spread->graph->switches.at;
	unsigned first = spread->graph->switches.count;
	each_channel (channel, &switches[at])
		if (!spread->seats[channel->to].level && switches[channel->to].hosts > 1)
			first = MIN(first, channel->to);
	return first;
}

/* Leaves are told by their room for hosts and an even distance from the root, so empty ones are ready for theirs. */
static void find_dividers(struct spread *spread, unsigned root)
{
	const struct vertex *switches = spread->graph->switches.at;
	size_t count = spread->graph->switches.count;
	struct seat *seats = spread->seats;
	scoped uint16_t *queue = xcalloc(count, sizeof *queue);
	for (size_t at = 0; at < count; at++)
		seats[at].level = at == root ? 0 : UNSEEN;
	find_levels(spread, queue);
	for (size_t at = 0; at < count; at++) {
		bool roomy =
			2 * switches[at].room > (switches[root].hosts > 1 ? switches[root].hosts : switches[root].room);
		seats[at].level = seats[at].level % 2 == 0 && roomy ? 0 : UNSEEN;
		seats[at].divider = 1;
	}
	size_t reached = find_levels(spread, queue);
	for (size_t i = 0; i < reached; i++) {
		unsigned at = queue[i], divider = MIN(seats[at].divider * ways_up(spread, at), LID_COUNT);
		/* A top switch with ports to spare passes for an empty leaf, and must not outvote the real ones. */
		bool doubtful = !seats[at].level && switches[at].hosts <= 1;
		each_channel (channel, &switches[at]) {
			struct seat *above = &seats[channel->to];
			if (above->level > seats[at].level && !(doubtful && first_leaf(spread, channel->to) < count))
				above->divider = MAX(above->divider, divider);
		}
	}
}

static int by_pod(const void *a, const void *b, void *context)
{
	const struct seat *seats = context;
	int left = *(const uint16_t *)a, right = *(const uint16_t *)b;
	return (int)(seats[left].pod - seats[right].pod) ?: left - right;
}

/* Leaves that share a switch above them must have neighbouring tickets. Other switches come last, in the order. */
static void find_places(struct spread *spread)
{
	const struct vertex *switches = spread->graph->switches.at;
	size_t count = spread->graph->switches.count;
	struct seat *seats = spread->seats;
	for (size_t at = 0; at < count; at++)
		seats[at].pod = first_leaf(spread, at);
	for (size_t at = 0; at < count; at++)
		each_channel (channel, &switches[at])
			if (!seats[at].level && seats[channel->to].level)
				seats[at].pod = MIN(seats[at].pod, seats[channel->to].pod);
	for (size_t at = 0; at < count; at++) {
		seats[at].pod = seats[at].level ? count + 1 + switches[at].position : seats[at].pod;
		spread->homes[at] = at;
	}
	qsort_r(spread->homes, count, sizeof *spread->homes, by_pod, seats);
	for (size_t place = 0; place < count; place++)
		seats[spread->homes[place]].place = place;
}

static int by_place(const void *a, const void *b, void *context)
{
	const struct spread *spread = context;
	int left = ((const struct ticket *)a)->lid, right = ((const struct ticket *)b)->lid;
	const struct target *one = &spread->graph->targets[left], *other = &spread->graph->targets[right];
	return (int)(spread->seats[one->home].place - spread->seats[other->home].place) ?:
		       one->port - other->port ?: left - right;
}

/* How many hosts to number a leaf for: as many as its cables serve evenly, if about so many are expected. */
static unsigned count_berths(const struct spread *spread, unsigned at, unsigned expected)
{
	const struct vertex *vertex = &spread->graph->switches.at[at];
	unsigned cables = vertex->port_count - vertex->room;
	if (spread->seats[at].level || !cables)
		return 0;
	unsigned berths = vertex->room < cables ? vertex->room : vertex->room - vertex->room % cables;
	berths = MIN(berths, roundup(expected, cables));
	return 4 * expected >= 3 * berths ? berths : 0;
}

/*
 * Numbers a switch's hosts by port from `first`, and returns how many numbers that takes. With `berths`, ports
 * that are down keep their numbers, so that hosts which come and go do not shift the routes of the rest.
 */
static unsigned number_hosts(const struct vertex *vertex, unsigned first, unsigned berths, uint32_t *numbers)
{
	unsigned next = first, kept = berths > vertex->hosts ? berths - vertex->hosts : 0;
	each_channel (channel, vertex) {
		numbers[channel->port] = next;
		bool keeps = channel->far_end == FAR_NOTHING && kept;
		kept -= keeps;
		next += keeps || channel->far_end == FAR_HOST;
	}
	return next - first;
}

/* A port's further LIDs count on from its first. */
static void deal_tickets(struct spread *spread, const struct lids *lids)
{
	const struct graph *graph = spread->graph;
	size_t count = 0, next = 0;
	for (unsigned lid = 1; lid <= graph->top; lid++)
		if (graph->targets[lid].kind && (!lids || bit_test(lids->bits, lid)))
			spread->tickets[count++].lid = lid;
	qsort_r(spread->tickets, count, sizeof *spread->tickets, by_place, spread);

	unsigned usual = graph_usual_hosts(graph), first = 0;
	bool booting = lids && graph->hosts > graph->most_hosts && graph_boot_load(graph);
	for (size_t place = 0; place < graph->switches.count; place++) {
		unsigned at = spread->homes[place], berths = count_berths(spread, at, booting ? NO_ROUTE : usual);
		uint32_t numbers[NO_ROUTE] = { place };
		first += spread->seats[at].tickets = number_hosts(&graph->switches.at[at], first, berths, numbers);
		for (; next < count && graph->targets[spread->tickets[next].lid].home == at; next++)
			spread->tickets[next].number = numbers[graph->targets[spread->tickets[next].lid].port]++;
		spread->seats[at].column = UNSEEN;
		if (next > spread->first_ticket[spread->columns]) {
			spread->seats[at].column = spread->columns;
			spread->homes[spread->columns++] = at;
			spread->first_ticket[spread->columns] = next;
		}
	}
	/* The others share a column that nothing reads. */
	for (size_t at = 0; at < graph->switches.count; at++)
		spread->seats[at].column = MIN(spread->seats[at].column, spread->columns);
}

static int16_t *distances_of(const struct spread *spread, unsigned at)
{
	return spread->distances + at * spread->stride + LANES;
}

static int16_t direction(const struct spread *spread, const struct channel *channel)
{
	return channel_rises(spread->graph, channel) ? UP : 0;
}

WIDE static void shorten(int16_t *restrict own, const int16_t *restrict next, int16_t way, size_t count)
{
	for (size_t lane = 0; lane < count; lane += LANES, own += LANES, next += LANES) {
		for (size_t i = 0; i < LANES; i++) {
			int16_t offered = (next[i] | way) + 1;
			own[i] = MIN(own[i], offered);
		}
	}
}

static void measure(struct spread *spread, unsigned at, int16_t way)
{
	int16_t *own = distances_of(spread, at);
	each_channel (channel, &spread->graph->switches.at[at]) {
		if (channel->use == USE_ANY && direction(spread, channel) == way)
			shorten(own, distances_of(spread, channel->to), way, spread->columns);
		else if (channel->use && direction(spread, channel) == way)
			own[spread->seats[channel->to].column] = way + 1;
	}
}

/* Marks the columns for which a channel is a shortest way and was not for the column before, or the reverse. */
WIDE static void mark_changes(int16_t *restrict changes, const int16_t *own, const int16_t *next, int16_t way,
			      size_t count)
{
	for (size_t lane = 0; lane < count; lane += LANES, changes += LANES, own += LANES, next += LANES) {
		for (ptrdiff_t i = 0; i < (ptrdiff_t)LANES; i++) {
			int16_t gain = own[i] - (next[i] | way), gain_before = own[i - 1] - (next[i - 1] | way);
			changes[i] |= (int16_t)(gain == 1 ? -1 : 0) ^ (int16_t)(gain_before == 1 ? -1 : 0);
		}
	}
}

/* Division by multiplication, which is exact for tickets and several times faster. */
static uint64_t reciprocal(unsigned divisor)
{
	return (1ULL << 40) / divisor + 1;
}

/* The equally short ways from one switch to some others. */
struct choice {
	uint8_t ports[NO_ROUTE];
	unsigned count;
};

/* Routes a run of columns that the same ways lead to. Most come out as for the switch before, and are left alone. */
static void deal_ways(const struct spread *spread, unsigned at, const struct choice *choice, size_t first, size_t end)
{
	const struct seat *seat = &spread->seats[at];
	uint64_t ways = choice->count, by_divider = reciprocal(seat->divider), by_ways = reciprocal(ways);
	uint64_t digest = by_divider;
	for (size_t i = 0; i < ways; i++)
		digest = (digest * GOLDEN_RATIO + choice->ports[i]) * GOLDEN_RATIO;
	uint8_t *restrict table = spread->table;
	for (size_t column = first; column < end; column++) {
		/* A leaf with ways to spare is reached by another set of them from each sender. */
		unsigned hosts = spread->seats[spread->homes[column]].tickets;
		uint64_t turn = !seat->level && ways >= 2 * hosts ? seat->place * hosts : 0;
		if (spread->dealt[column] == digest + turn)
			continue;
		spread->dealt[column] = digest + turn;
		for (size_t i = spread->first_ticket[column]; i < spread->first_ticket[column + 1]; i++) {
			uint64_t digits = (spread->tickets[i].number * by_divider >> 40) + turn;
			table[spread->tickets[i].lid] = choice->ports[digits - (digits * by_ways >> 40) * ways];
		}
	}
}

static void fill_table(struct spread *spread, unsigned at)
{
	const struct channel *channels[NO_ROUTE];
	size_t count = spread->columns, trunks = list_channels(&spread->graph->switches.at[at], channels);
	const int16_t *own = distances_of(spread, at), *nexts[NO_ROUTE];
	int16_t directions[NO_ROUTE], *changes = memset(spread->changes, 0, spread->stride * sizeof *changes);
	for (size_t i = 0; i < trunks; i++) {
		unsigned column = spread->seats[channels[i]->to].column;
		nexts[i] = distances_of(spread, channels[i]->to);
		directions[i] = direction(spread, channels[i]);
		if (channels[i]->use == USE_ANY)
			mark_changes(changes, own, nexts[i], directions[i], count);
		else
			changes[column] = changes[column + 1] = true;
	}

	for (size_t first = 0, end; first < count; first = end) {
		struct choice choice;
		choice.count = 0;
		for (size_t i = 0; i < trunks; i++) {
			choice.ports[choice.count] = channels[i]->port;
			choice.count += (nexts[i][first] | directions[i]) + 1 == own[first] &&
					channel_serves(channels[i], spread->homes[first]);
		}
		if (!choice.count)
			choice.ports[choice.count++] = NO_ROUTE;
		for (end = first + 1; end < count && !changes[end];)
			end++;
		deal_ways(spread, at, &choice, first, end);
	}

	unsigned home = spread->seats[at].column;
	spread->dealt[home] = 0;
	for (size_t i = spread->first_ticket[home]; i < spread->first_ticket[home + 1]; i++)
		spread->table[spread->tickets[i].lid] = spread->graph->targets[spread->tickets[i].lid].port;
}

void spread_routes(struct graph *graph, const struct lids *lids)
{
	size_t count = graph->switches.count;
	const uint16_t *order = graph->order;
	struct arena arena = {};
	struct spread spread = {
		.graph = graph,
		.seats = arena_alloc(&arena, count, sizeof *spread.seats),
		.homes = arena_alloc(&arena, count, sizeof *spread.homes),
		.tickets = arena_alloc(&arena, graph->top, sizeof *spread.tickets),
		.first_ticket = arena_alloc(&arena, count + 2, sizeof *spread.first_ticket),
		.changes = arena_alloc(&arena, count + 3 * LANES, sizeof *spread.changes),
		.table = memset(arena_alloc(&arena, graph->width, 1), NO_ROUTE, graph->width),
		.dealt = arena_alloc(&arena, count + 1, sizeof *spread.dealt),
	};
	find_dividers(&spread, order[0]);
	find_places(&spread);
	deal_tickets(&spread, lids);
	size_t stride = spread.stride = roundup(spread.columns + 2, LANES) + LANES;
	spread.distances = arena_alloc(&arena, count * stride, sizeof *spread.distances);
	for (size_t position = count; position--;) {
		int16_t *own = distances_of(&spread, order[position]);
		for (size_t i = 0; i < stride; i++)
			(own - LANES)[i] = FAR;
		own[spread.seats[order[position]].column] = 0;
		measure(&spread, order[position], 0);
	}
	for (size_t position = 0; position < count; position++) {
		unsigned at = order[position];
		measure(&spread, at, UP);
		fill_table(&spread, at);
		for (size_t i = 0; lids && i < spread.first_ticket[spread.columns]; i++)
			table_set(graph, at, spread.tickets[i].lid, spread.table[spread.tickets[i].lid]);
		if (!lids)
			table_replace(graph, &graph->switches.at[at], spread.table);
	}
	arena_free(&arena);
}
