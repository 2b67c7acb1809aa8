/* generate.h - the JSON Schema and the manual's reference, from the loader's table of keys. Both go to stdout. */
#pragma once
#include "policy/keys.h"

void print_schema();
/* Copies the page, replacing what stands between each pair of BEGIN and END comments. */
void print_manual(FILE *page);
