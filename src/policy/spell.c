/* Values back into the admin's words. */
#include "base/fold.h"
#include "policy/loader.h"
#include "wire/units.h"

#include <inttypes.h>

static struct label exact_duration(uint64_t microseconds)
{
	return microseconds % SECOND == 0	 ? label_format("%" PRIu64 "s", microseconds / SECOND)
	       : microseconds % MILLISECOND == 0 ? label_format("%" PRIu64 "ms", microseconds / MILLISECOND)
						 : label_format("%" PRIu64 "us", microseconds);
}

struct label setting_label(const struct key *key, uint64_t value)
{
	const struct choice *choice = choice_valued(key->type == KEY_FLAG ? flag_words : key->choices, value);
	switch (key->type) {
	case KEY_MASK:
		return label_format("[%s]", choices_label(key->choices, value).text);
	case KEY_RATE:
		return label_format("%g", rate_gbps(value));
	case KEY_DURATION:
		return exact_duration(value * key->unit);
	case KEY_TIME_CODE:
		return choice ? label_format("%s", choice->name)
			      : duration_label(value == time_nearest_code(SECOND) ? SECOND : time_of_code(value));
	case KEY_HEX:
	case KEY_PKEY:
	case KEY_PKEYS:
		return label_format("0x%04" PRIx64, value);
	case KEY_GUIDS:
	case KEY_SUBNET_PREFIX:
		return label_format("0x%016" PRIx64, value);
	default:
		return choice ? label_format("%s", choice->name)
			      : label_format(key->type == KEY_NUMBERS && value > UINT16_MAX ? "%#" PRIx64 : "%" PRIu64,
					     value);
	}
}

/* A selector's own text is cut short if it is long. */
static void put_selectors(FILE *out, struct selectors selectors)
{
	fputc('[', out);
	each (selector, selectors) {
		fputs(selector == selectors.at ? "" : ", ", out);
		if (selector->kind == SELECT_EXCEPT) {
			fputs("{except: ", out);
			put_selectors(out, selector->except);
			fputc('}', out);
		} else if (selector->kind == SELECT_HOST_LIST) {
			scoped char *hosts = fold_names(selector->hosts.at, selector->hosts.count, POLICY_MAX_BYTES);
			fprintf(out, "{hosts: \"%s\"}", hosts);
		} else if (selector->kind == SELECT_NAME) {
			fprintf(out, "{name: '%s'}", pattern_text(selector->name));
		} else {
			fputs(selector->text, out);
		}
	}
	fputc(']', out);
}

/* One value, or one entry of a list. Classes and partitions start with their names. */
static void put_one(FILE *out, const struct key *key, const void *value)
{
	const struct range *range = value;
	const struct multicast_rule *rule = value;
	const struct vlarb_entry *entry = value;
	const struct string *string = value, *const *named = value;
	switch (key->type) {
	case KEY_TEXT:
	case KEY_PATH:
		fputs(string->text ?: "", out);
		break;
	case KEY_NUMBERS:
	case KEY_PKEYS:
	case KEY_GUIDS:
		fputs(setting_label(key, range->first).text, out);
		if (range->last != range->first)
			fprintf(out, "-%s", setting_label(key, range->last).text);
		break;
	case KEY_MGID:
		fprintf(out, "\"%s\"", gid_label(*(const struct gid *)value).text);
		break;
	case KEY_MGID_PREFIX:
		if (rule->mgid_bits)
			fprintf(out, "\"%s/%u\"", gid_label(rule->mgid).text, rule->mgid_bits);
		break;
	case KEY_SL2VL:
		fprintf(out, "%u", *(const uint8_t *)value);
		break;
	case KEY_VLARB:
		fprintf(out, "\"%u:%u\"", entry->vl, entry->weight);
		break;
	case KEY_PATTERNS:
		fprintf(out, "'%s'", pattern_text(*(const struct pattern *const *)value));
		break;
	case KEY_SELECTORS:
		put_selectors(out, *(const struct selectors *)value);
		break;
	default:
		fputs((*named)->text, out);
	}
}

json_t *spell_value(const struct key *key, const void *value)
{
	scoped char *text = nullptr;
	size_t length, size = key_entry_size(key);
	const struct collection *list = value;
	const struct setting *setting = value;
	if (key->type <= KEY_MASK)
		return setting->given || key->fallback || key->required
			       ? json_string(setting_label(key, setting->value).text)
			       : nullptr;
	if ((key->type == KEY_CLASS || key->type == KEY_PARTITION) && !*(const void *const *)value)
		return nullptr;
	FILE *out = text_stream(&text, &length);
	if (!size)
		put_one(out, key, value);
	for (size_t i = 0; size && i < list->count; i++) {
		fputs(i ? ", " : "[", out);
		put_one(out, key, list->at + i * size);
		fputs(i + 1 < list->count ? "" : "]", out);
	}
	fclose(out);
	text_clean(text, text, length);
	return length ? json_string(text) : nullptr;
}
