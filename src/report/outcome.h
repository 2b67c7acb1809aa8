/* outcome.h - what came of a reload, or of accepting names, as a report. */
#pragma once
#include "report/report.h"

enum exit_status outcome_status(const struct outcome *outcome);
enum exit_status outcome_report(const struct outcome *outcome, json_t *result, struct diags *diags);
