/* options.h - policysmd's command line. */
#pragma once
#include "daemon/port.h"
#include "sm/sm.h"

struct options {
	struct sm_options sm; /* its state directory is null unless given */
	const char *socket_path; /* the same */
	struct port_choice port;
};

/* Exits after --help or --version, and with status 2 on wrong usage. */
struct options options_parse(int argc, char **argv);
