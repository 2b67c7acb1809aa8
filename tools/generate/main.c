#include "generate/generate.h"

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "schema") == 0) {
		print_schema();
	} else if (argc == 2 && strcmp(argv[1], "manual") == 0) {
		print_manual(stdin);
	} else {
		fputs("usage: generate schema, or generate manual < PAGE\n", stderr);
		return 2;
	}
	return fflush(stdout) || ferror(stdout);
}
