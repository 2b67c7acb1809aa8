/* `graph`: the report's boxes and lines, in Graphviz's DOT. */
#include "policysm/command.h"

constexpr size_t ROWS_SHOWN = 5;
constexpr size_t STRIPES_SHOWN = 32;
constexpr size_t MOST_BRANCHES_A_SIDE = 12;
constexpr size_t MARKS_SHOWN = 3;

/* Light enough for black text. Red is kept for faults. */
static const char *const palette[] = { "#a6cee3", "#b2df8a", "#fdd49e", "#cab2d6", "#ffed8a",
				       "#8dd3c7", "#fccde5", "#d9c7a5", "#c6dbff", "#e6f5c9" };
static const char default_colour[] = "#eeeeee", switch_colour[] = "#37474f", fault_colour[] = "#d50000",
		  intended_colour[] = "#b26a00";

/* Graphviz reads entities in these labels, and then escapes such as \N. */
static void put_text(const char *text)
{
	for (; *text; text++) {
		if (strchr("&<>\"[]", *text))
			printf("&#%d;", *text);
		else
			printf("%s%c", *text == '\\' ? "\\" : "", *text);
	}
}

static const char *colour_of_row(const json_t *row)
{
	return number_at(row, "colour") < 0 ? default_colour : palette[number_at(row, "colour") % countof(palette)];
}

static bool has_mark(const json_t *thing, const char *kind)
{
	each_json (mark, thing, "marks")
		if (text_is(mark, "kind", kind))
			return true;
	return false;
}

static const char *colour_of_marks(const json_t *thing, const char *otherwise)
{
	return has_mark(thing, "fault") ? fault_colour : has_mark(thing, "intended") ? intended_colour : otherwise;
}

static void put_marks(const json_t *thing)
{
	each_json (mark, thing, "marks") {
		const char *kind = text_at(mark, "kind");
		printf("<tr><td align=\"left\" bgcolor=\"white\"><font color=\"%s\">",
		       strcmp(kind, "fault") == 0  ? fault_colour
		       : strcmp(kind, "note") == 0 ? "black"
						   : intended_colour);
		if (mark_index == MARKS_SHOWN) {
			printf("and %zu more</font></td></tr>", count_at(thing, "marks") - mark_index);
			return;
		}
		if (strcmp(text_at(mark, "where"), text_at(thing, "name")) != 0 && number_at(thing, "level") >= 0) {
			put_text(text_at(mark, "where"));
			printf(": ");
		}
		put_text(text_at(mark, "what"));
		printf("</font></td></tr>");
	}
}

static void put_row(const json_t *row, const char *name, long long ports)
{
	printf("<tr><td align=\"left\" bgcolor=\"%s\"><b>", colour_of_row(row));
	put_text(text_at(row, "partition"));
	printf("</b>  ");
	put_text(name);
	printf("%s</td></tr>", ports > 1 ? label_format("  (%lld ports)", ports).text : "");
}

/* Too many partitions for a row each. */
static void put_stripes(const json_t *box)
{
	printf("<tr><td align=\"left\">");
	put_text(text_at(box, "hosts"));
	printf("<br align=\"left\"/>%lld ports in <b>%zu partitions</b><br align=\"left\"/></td></tr>",
	       number_at(box, "ports"), count_at(box, "rows"));
	printf("<tr><td cellpadding=\"0\"><table border=\"0\" cellspacing=\"0\"><tr>");
	each_json (row, box, "rows")
		if (row_index < STRIPES_SHOWN)
			printf("<td height=\"8\" bgcolor=\"%s\"></td>", colour_of_row(row));
	printf("</tr></table></td></tr>");
}

static void put_switches(const json_t *box)
{
	long long switches = number_at(box, "switches"), up = number_at(box, "cables_up");
	printf("<tr><td bgcolor=\"%s\"><font color=\"white\"><b>", switch_colour);
	put_text(text_at(box, "name"));
	printf("</b>%s%s</font></td></tr>",
	       switches > 1 ? label_format("  %lld switches%s", switches, up ? "," : "").text : "",
	       up ? label_format("  %lld cable%s up", up, plural(up)).text : "");
	if (count_at(box, "rows") > ROWS_SHOWN)
		put_stripes(box);
	else
		each_json (row, box, "rows")
			put_row(row, text_at(row, "hosts"), number_at(row, "ports"));
}

static void put_box(const json_t *box, size_t index)
{
	printf("\tb%zu [label=<<table border=\"%d\" color=\"%s\" bgcolor=\"white\" cellborder=\"0\" cellspacing=\"0\" cellpadding=\"4\">",
	       index, has_mark(box, "fault") ? 2 : 1, colour_of_marks(box, switch_colour));
	if (number_at(box, "switches"))
		put_switches(box);
	else
		put_row(json_array_get(json_object_get(box, "rows"), 0), text_at(box, "name"), 1);
	put_marks(box);
	printf("</table>>];\n");
}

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

static void put_line(const json_t *graph, const json_t *line, const bool *left)
{
	long long cables = number_at(line, "cables"), from = number_at(line, "from"), to = number_at(line, "to");
	printf("\tb%lld -- b%lld [color=\"%s\", penwidth=%d%s", left[to] ? to : from, left[to] ? from : to,
	       colour_of_marks(line, "#90a4ae"), cables > 1 || count_at(line, "marks") ? 2 : 1,
	       cables == 1 && has_mark(line, "intended") ? ", style=dashed" : "");
	/* Weight keeps the lower lines of a tree short and straight, so that a pod stays together. */
	long long level = number_at(json_array_get(json_object_get(graph, "boxes"), to), "level");
	if (flag_at(graph, "tree") && level < 1)
		printf(", weight=%d", level ? 100 : 20);
	if (count_at(line, "marks")) {
		printf(", label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\">");
		put_marks(line);
		printf("</table>>");
	}
	printf("];\n");
}

static void print_graph(const json_t *graph)
{
	printf("graph fabric {\n\tgraph [%s, outputorder=edgesfirst, pad=0.2];\n",
	       flag_at(graph, "tree") ? "rankdir=LR, ranksep=1.2, nodesep=0.12, splines=line"
				      : "layout=neato, overlap=false, sep=\"+14\"");
	printf("\tnode [shape=plain, fontname=\"Helvetica\", fontsize=11];\n"
	       "\tedge [fontname=\"Helvetica\", fontsize=9, fontcolor=\"#546e7a\"%s];\n",
	       flag_at(graph, "tree") ? ", tailport=e, headport=w" : "");
	each_json (box, graph, "boxes")
		put_box(box, box_index);
	scoped bool *left = find_left_side(graph);
	each_json (line, graph, "lines")
		put_line(graph, line, left);
	printf("}\n");
}

static enum exit_status run_graph(struct call *call)
{
	static const char *const levels[] = { "hosts", "switches", "leaves", "pods" };
	const char *detail = call_option(call, "detail");
	bool known = !detail;
	for (size_t i = 0; i < countof(levels) && !known; i++)
		known = strcmp(detail, levels[i]) == 0;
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
