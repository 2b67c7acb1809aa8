/* guid2lid and the node name map. In both, the first entry of a GUID wins. */
#include "base/bits.h"
#include "policy/bounds.h"
#include "policysm/import/importer.h"

static bool read_guid(struct import *import, struct token *rest, const char *form, struct label *key)
{
	struct token token = next_token(rest, " \t");
	uint64_t guid;
	if ((!c_number(token.text, &guid) || token.text[0] == '0') && !guid_parse(token.text, &guid))
		guid = 0;
	if (!guid || !rest->text) {
		refuse(import, token.at, form, "this line is not a GUID and its value");
		return false;
	}
	*key = label_format("0x%016" PRIx64, guid);
	return true;
}

static void finish(struct import *import, lines file, const char *what, const char *path, json_t *table)
{
	if (json_object_size(table)) {
		judge(import, file.at->body.at, what, TRANSLATED, "%s, %zu in all", path, json_object_size(table));
		put(import->policy, path, json_incref(table));
	}
	json_decref(table);
}

void import_lids(struct import *import, lines file)
{
	static const char form[] = "each line of guid2lid is 0xPORT_GUID 0xFIRST_LID 0xLAST_LID";
	uint64_t taken[BIT_WORDS(LID_MAX + 1)] = {};
	json_t *lids = json_object();
	each (line, file) {
		struct token rest = line->body;
		struct label guid;
		uint64_t first, last;
		if (!read_guid(import, &rest, form, &guid) || json_object_get(lids, guid.text))
			continue;
		if (!c_number(next_token(&rest, " \t").text, &first) || !c_number(next_token(&rest, "").text, &last)) {
			refuse(import, line->body.at, form, "this line lacks its two LIDs");
		} else if (!first || first > last || last > LID_MAX || (first != last && first % (1U << import->lmc)) ||
			   bit_next(taken, first, last + 1) <= last) {
			judge(import, line->body.at, guid.text, NOT_NEEDED,
			      "OpenSM too discards LIDs that are out of range, taken, or not aligned to the LMC");
		} else {
			json_object_set_new(lids, guid.text, json_sprintf("%" PRIu64, first));
			while (first <= last)
				bit_set(taken, first++);
		}
	}
	finish(import, file, "LIDs", "subnet.lids", lids);
}

void import_names(struct import *import, lines file)
{
	static const char form[] = "each line of a node name map is 0xNODE_GUID \"name\"";
	json_t *names = json_object();
	each (line, file) {
		struct token rest = line->body;
		struct label guid;
		if (!read_guid(import, &rest, form, &guid) || json_object_get(names, guid.text))
			continue;
		rest.text += strspn(rest.text, " \t\"");
		char *name = next_token(&rest, "\"").text;
		if (strlen(name) > POLICY_MAX_NAME) {
			name[POLICY_MAX_NAME] = '\0';
			judge(import, line->body.at, guid.text, UNSUPPORTED, "its name is cut to %zu bytes",
			      POLICY_MAX_NAME);
		}
		if (*name)
			json_object_set_new(names, guid.text, quoted(name));
	}
	finish(import, file, "names", "names.nodes", names);
}
