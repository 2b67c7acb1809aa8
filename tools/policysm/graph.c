/* `graph`: the report's boxes and lines, in Graphviz's DOT. */
#include "policysm/command.h"

constexpr size_t ROWS_SHOWN = 6;
constexpr size_t MARKS_SHOWN = 3;
constexpr size_t MOST_LINES_COUNTED = 128;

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
		if (strcmp(text_at(mark, "kind"), kind) == 0)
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

static void put_switches(const json_t *box)
{
	long long switches = number_at(box, "switches"), hidden = 0;
	printf("<tr><td bgcolor=\"%s\"><font color=\"white\"><b>", switch_colour);
	put_text(text_at(box, "name"));
	printf("</b>%s</font></td></tr>", switches > 1 ? label_format("  (%lld switches)", switches).text : "");
	size_t rows = count_at(box, "rows"), shown = rows > ROWS_SHOWN ? ROWS_SHOWN - 1 : rows;
	each_json (row, box, "rows") {
		if (row_index < shown)
			put_row(row, text_at(row, "hosts"), number_at(row, "ports"));
		else
			hidden += number_at(row, "ports");
	}
	if (hidden)
		printf("<tr><td align=\"left\">%zu more partitions  (%lld ports)</td></tr>", rows - shown, hidden);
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

static void put_line(const json_t *graph, const json_t *line)
{
	long long cables = number_at(line, "cables");
	bool counted = cables > 1 && count_at(graph, "lines") <= MOST_LINES_COUNTED;
	/* Weight keeps the lower lines of a tree short and straight, so that a pod stays together. */
	long long level = number_at(json_array_get(json_object_get(graph, "boxes"), number_at(line, "to")), "level");
	printf("\tb%lld -- b%lld [color=\"%s\", penwidth=%d%s", number_at(line, "from"), number_at(line, "to"),
	       colour_of_marks(line, "#90a4ae"), cables > 1 || count_at(line, "marks") ? 2 : 1,
	       cables == 1 && has_mark(line, "intended") ? ", style=dashed" : "");
	if (flag_at(graph, "tree") && level < 1)
		printf(", weight=%d", level ? 100 : 20);
	if (counted || count_at(line, "marks")) {
		printf(", label=<<table border=\"0\" cellspacing=\"0\" cellpadding=\"1\">");
		if (counted)
			printf("<tr><td>%lld cables</td></tr>", cables);
		put_marks(line);
		printf("</table>>");
	}
	printf("];\n");
}

static void print_graph(const json_t *graph)
{
	printf("graph fabric {\n\tgraph [%s, outputorder=edgesfirst, pad=0.2];\n",
	       flag_at(graph, "tree") ? "rankdir=LR, ranksep=1.1, nodesep=0.12"
				      : "layout=neato, overlap=false, sep=\"+14\"");
	printf("\tnode [shape=plain, fontname=\"Helvetica\", fontsize=11];\n"
	       "\tedge [fontname=\"Helvetica\", fontsize=9, fontcolor=\"#546e7a\"%s];\n",
	       flag_at(graph, "tree") ? ", tailport=e, headport=w" : "");
	each_json (box, graph, "boxes")
		put_box(box, box_index);
	each_json (line, graph, "lines")
		put_line(graph, line);
	printf("}\n");
}

static enum exit_status run_graph(struct call *call)
{
	return command_ask(call, &graph_report, json_pack("{so}", "detail", text_json(call_option(call, "detail"))),
			   print_graph);
}

const struct command graph_command = {
	.name = "graph",
	.summary = "draw the fabric in Graphviz DOT, coloured by partition, with faults marked",
	.options = { { "detail", "LEVEL", "hosts, switches, leaves or pods; by default, as its size allows" },
		     OPTION_POLICY,
		     OPTION_TOPOLOGY,
		     OPTION_SOCKET,
		     OPTION_JSON },
	.run = run_graph,
};
