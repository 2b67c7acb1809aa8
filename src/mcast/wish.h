/* wish.h - what a join asks of one of a group's values, and whether a value grants it. */
#pragma once
#include "mcast/groups.h"
#include "mcast/values.h"

#define MASK(name) UMAD_SA_MCM_COMP_MASK_##name

struct wish {
	uint8_t selector; /* UMAD_SA_SELECTOR_LARGEST_AVAIL where anything will do */
	uint32_t value;
};

struct wish wish_for(const struct join_request *request, enum group_field field);
bool wish_is_granted(struct wish wish, enum group_field field, uint32_t value);
/* The valid value nearest to `value` that grants the wish, or failing that `value` itself. */
uint32_t wish_nearest_value(struct wish wish, enum group_field field, uint32_t value);
/* "rate above 10 Gb/s" */
struct label wish_label(struct wish wish, enum group_field field);
