/* Any text is refused with an error, or gives a fabric that can be written and read again. */
#include "policysm/topology.h"
#include "topology/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	struct diags diags = {};
	struct fabric *fabric = topology_parse(&(struct source){ "fuzz", (const char *)bytes, length, "" }, &diags);
	if (!fabric == !diags.errors)
		abort();
	if (fabric) {
		char *text;
		FILE *out = open_memstream(&text, &length);
		topology_write(fabric, out);
		fclose(out);
		struct fabric *again = topology_parse(&(struct source){ "written", text, length, "" }, &diags);
		if (!again || again->node_count != fabric->node_count)
			abort();
		fabric_free(again);
		free(text);
	}
	fabric_free(fabric);
	diags_free(&diags);
	return 0;
}
