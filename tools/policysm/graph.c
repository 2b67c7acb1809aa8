/* `graph`: the report's boxes and lines, in Graphviz's DOT. */
#include "policysm/command.h"

constexpr size_t ROWS_SHOWN = 5;
constexpr size_t STRIPES_SHOWN = 32;
constexpr size_t MOST_BRANCHES_A_SIDE = 12;
constexpr size_t MARKS_SHOWN = 3;

/* Light enough for black text. Red is kept for faults. */
static const char *const palette[] = { "#a6cee3", "#b2df8a", "#fdd49e", "#cab2d6", "#ffed8a",
				       "#8dd3c7", "#fccde5", "#d9c7a5", "#c6dbff", "#e6f5c9" };
#define DEFAULT_COLOUR "#eeeeee"
#define SWITCH_COLOUR "#37474f"
#define CABLE_COLOUR "#90a4ae"
#define FAULT_COLOUR "#d50000"
#define INTENDED_COLOUR "#b26a00"

/* Adds what the patterns need to a box or a line: a flag for each kind of mark that it has, and its rows' colours. */
static void annotate(json_t *thing)
{
	each_json (mark, thing, "marks") {
		object_put(thing, text_at(mark, "kind"), true);
		object_put(mark, "elsewhere",
			   (bool)(number_at(thing, "level") >= 0 && !text_is(mark, "where", text_at(thing, "name"))));
	}
	each_json (row, thing, "rows") {
		long long colour = number_at(row, "colour");
		object_put(row, "fill", colour < 0 ? DEFAULT_COLOUR : palette[colour % countof(palette)]);
	}
}

/* clang-format off */
#define COLOUR_OF_MARKS(otherwise) "{fault?" FAULT_COLOUR "|{intended?" INTENDED_COLOUR "|" otherwise "}}"
#define ROW(colour, text) "<tr><td align=\"left\" bgcolor=\"" colour "\">" text "</td></tr>"

static void put_marks(const json_t *thing)
{
	size_t more = say_first(MARKS_SHOWN, thing, "marks",
		ROW("white", "<font color=\"{kind=fault?" FAULT_COLOUR "|{kind=note?black|" INTENDED_COLOUR "}}\">"
			     "{elsewhere?{where&}: }{what&}</font>"));
	if (more)
		say_format(ROW("white", "and %zu more"), more);
}

static void put_switches(const json_t *box)
{
	say(box, "<tr><td bgcolor=\"" SWITCH_COLOUR "\"><font color=\"white\"><b>{name&}</b>"
		 "{switches=1?|  {switches switch}{cables_up?,}}{cables_up?  {cables_up cable} up}</font></td></tr>");
	if (count_at(box, "rows") <= ROWS_SHOWN) {
		say(box, "{rows:" ROW("{fill}", "<b>{partition&}</b>  {hosts&}{ports=1?|  ({ports port})}") "}");
		return;
	}
	say(box, "<tr><td align=\"left\">{hosts&}<br align=\"left\"/>"
		 "{ports port} in <b>{rows partition}</b><br align=\"left\"/></td></tr>"
		 "<tr><td cellpadding=\"0\"><table border=\"0\" cellspacing=\"0\"><tr>");
	say_first(STRIPES_SHOWN, box, "rows", "<td height=\"8\" bgcolor=\"{fill}\"></td>");
	say(box, "</tr></table></td></tr>");
}

static void put_box(json_t *box, size_t index)
{
	annotate(box);
	say_format("  b%zu", index);
	say(box, " [label=<<table border=\"{fault?2|1}\" color=\"" COLOUR_OF_MARKS(SWITCH_COLOUR) "\" bgcolor=\"white\" "
		 "cellborder=\"0\" cellspacing=\"0\" cellpadding=\"4\">");
	if (number_at(box, "switches"))
		put_switches(box);
	else
		say(box, ROW("{rows:{fill}}", "<b>{rows:{partition&}}</b>  {name&}"));
	put_marks(box);
	say(box, "</table>>];\n");
}

static void put_line(const json_t *graph, json_t *line, const bool *left)
{
	annotate(line);
	long long to = number_at(line, "to");
	say(line, left[to] ? "  b{to} -- b{from}" : "  b{from} -- b{to}");
	say(line, " [color=\"" COLOUR_OF_MARKS(CABLE_COLOUR) "\", "
		  "penwidth={cables=1?{marks?2|1}{intended?, style=dashed}|2}");
	/* Weight keeps the lower lines of a tree short and straight, so that a pod stays together. */
	long long level = number_at(json_array_get(json_object_get(graph, "boxes"), to), "level");
	if (flag_at(graph, "tree") && level < 1)
		say_format(", weight=%d", level ? 100 : 20);
	say(line, "{marks?, label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\">}");
	put_marks(line);
	say(line, "{marks?</table>>}];\n");
}
/* clang-format on */

/* A tall tree is folded in two: half of the branches of its busiest box go to the left, with all that is below them. */
static bool *find_left_side(const json_t *graph)
{
	size_t count = count_at(graph, "boxes"), hub = 0, taken = 0;
	scoped size_t *branches = xcalloc(count, sizeof *branches), *above = xcalloc(count, sizeof *above);
	each_json (line, graph, "lines") {
		size_t from = number_at(line, "from");
		above[number_at(line, "to")] = from;
		hub = ++branches[from] > branches[hub] ? from : hub;
	}
	bool *left = xcalloc(count, sizeof *left);
	bool folds = flag_at(graph, "tree") && count_at(graph, "lines") < count && branches[hub] > MOST_BRANCHES_A_SIDE;
	/* Switches come level by level, from the leaves up. */
	for (size_t box = 0; folds && box < count; box++)
		left[box] = above[box] == hub && box != hub && taken++ < branches[hub] / 2;
	for (size_t box = count; folds && box--;)
		left[box] |= above[box] > box && left[above[box]];
	return left;
}

static void print_graph(const json_t *graph)
{
	say_format("graph fabric {\n");
	say(graph,
	    "  graph [{tree?rankdir=LR, ranksep=1.2, nodesep=0.12, splines=line"
	    "|layout=neato, overlap=false, sep=\"+14\"}, outputorder=edgesfirst, pad=0.2];\n"
	    "  node [shape=plain, fontname=\"Helvetica\", fontsize=11];\n"
	    "  edge [fontname=\"Helvetica\", fontsize=9, fontcolor=\"#546e7a\"{tree?, tailport=e, headport=w}];\n");
	each_json (box, graph, "boxes")
		put_box(box, box_index);
	scoped bool *left = find_left_side(graph);
	each_json (line, graph, "lines")
		put_line(graph, line, left);
	say_format("}\n");
}

static enum exit_status run_graph(struct call *call)
{
	const char *detail = call_option(call, "detail");
	bool known = !detail;
	for (size_t i = 0; i < countof(graph_details) && !known; i++)
		known = strcasecmp(detail, graph_details[i]) == 0;
	if (!known)
		return call_misused(call, "--detail takes hosts, switches, leaves or pods, not \"%s\"", detail);
	return command_ask(call, object_of("detail", detail), print_graph);
}

const struct command graph_command = {
	.name = "graph",
	.summary = "draw the fabric in Graphviz DOT, coloured by partition, with faults marked",
	.options = { { "detail", "LEVEL", "hosts, switches, leaves or pods; by default, as its size allows" },
		     OPTIONS_OF_SITE },
	.run = run_graph,
};
