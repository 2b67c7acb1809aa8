# shellcheck shell=bash
# Completion for policysm(1). Commands and options are read from its own help, so they cannot go stale.

_policysm() {
	local program=$1 current=$2 previous=$3 command words
	local commands
	commands=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\( [a-z][a-z-]*\)\?\).*/\1/p')
	command=$(grep -Fx -m1 -e "${COMP_WORDS[1]}" -e "${COMP_WORDS[1]} ${COMP_WORDS[2]-}" <<<"$commands")

	if ((COMP_CWORD == 1)); then
		words="$(cut -d' ' -f1 <<<"$commands" | sort -u) --help --version"
	elif ((COMP_CWORD == 2)) && [[ $command != "${COMP_WORDS[1]}" ]]; then
		words=$(awk -v first="${COMP_WORDS[1]}" '$1 == first { print $2 }' <<<"$commands")
	elif [[ $previous == --detail ]]; then
		words="hosts switches leaves pods"
	elif [[ $current == -* && $command ]]; then
		# shellcheck disable=SC2086 # a command may be two words
		words=$("$program" $command --help 2>/dev/null | sed -n 's/^  \(--[a-z0-9-]*\).*/\1/p')
	else
		return # to file names
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _policysm policysm
