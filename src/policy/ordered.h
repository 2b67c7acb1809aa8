/* ordered.h - putting a list or vec in order, and searching one that is. */
#pragma once
#include "base/mem.h"

#define put_in_order(v, compare) ((v).count ? qsort((v).at, (v).count, sizeof *(v).at, compare) : (void)0)

/* The index of the first `item` that meets the condition, or the count. All after it must meet it too. */
#define first_where(item, v, condition) \
	({ \
		size_t low_ = 0, high_ = (v).count; \
		while (low_ < high_) { \
			size_t middle_ = (low_ + high_) / 2; \
			auto item = &(v).at[middle_]; \
			if (condition) \
				high_ = middle_; \
			else \
				low_ = middle_ + 1; \
		} \
		low_; \
	})
