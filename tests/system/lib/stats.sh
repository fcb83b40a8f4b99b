# shellcheck shell=bash disable=SC2154
# Reads the lines that FI_BRAID_STATS=1 made the last job print.

# stats_rows KEY...: those keys' values, one row for each line.
stats_rows() {
	sed -n 's/.*braid: stats //p' "$scratch/err" | awk -v keys="$*" '{
		split("", value)
		for (i = 1; i <= NF; i++)
			if (split($i, pair, "=") == 2)
				value[pair[1]] = pair[2]
		count = split(keys, key, " ")
		for (i = 1; i <= count; i++)
			printf "%s%s", (key[i] in value ? value[key[i]] : "-"), (i < count ? " " : "\n")
	}'
}

# stats_sum KEY [LINK]
stats_sum() {
	stats_rows "$1" link |
		awk -v link="${2-}" '!link || $2 == link { sum += $1 } END { printf "%.0f\n", sum }'
}

# stats_senders KEY: the key's values, sorted, among the links that sent to another endpoint.
stats_senders() {
	stats_rows "$1" link messages | awk '$2 != "self" && $3 > 0 { print $1 }' | sort -uV | xargs
}

# stats_endpoints LINK: how many endpoints sent over it, if it has one rail.
stats_endpoints() {
	stats_rows link messages | awk -v link="$1" '$1 == link && $2 > 0 { n++ } END { print n + 0 }'
}
