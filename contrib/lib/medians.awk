# Turns "CONTENDER FIGURE VALUE" lines into a table of medians, with braid's ratio to the best
# other contender and to the one that `rival` names. A value that is a word is a failed round.

BEGIN {
	split("latency_us rate_k_per_s bandwidth_mb_per_s", figures)
}

{
	if (!($1 in known))
		contenders[known[$1] = ++contender_count] = $1
	rounds[$1, $2]++
	if ($3 ~ /^[0-9]/)
		insert_sorted($1 SUBSEP $2, $3 + 0)
	else
		failure[$1, $2] = $3
}

function insert_sorted(key, value, i) {
	for (i = ++count[key]; i > 1 && values[key, i - 1] > value; i--)
		values[key, i] = values[key, i - 1]
	values[key, i] = value
}

# Zero if no round gave the figure.
function median(contender, figure, key, n) {
	key = contender SUBSEP figure
	n = count[key]
	return n ? (values[key, int((n + 1) / 2)] + values[key, int(n / 2) + 1]) / 2 : 0
}

function best_peer(figure, i, value, best) {
	for (i = 1; i <= contender_count; i++) {
		value = median(contenders[i], figure)
		if (contenders[i] != "braid" && value &&
		    (!best || (figure ~ /^latency/ ? value < best : value > best)))
			best = value
	}
	return best
}

function median_cell(contender, figure, key, value) {
	key = contender SUBSEP figure
	value = median(contender, figure)
	if (!(key in failure))
		return sprintf(value < 1000 ? "%.4g" : "%.0f", value)
	notes = notes sprintf("* %s: %s %s in %d of %d rounds\n", contender, figure, failure[key],
		rounds[key] - count[key], rounds[key])
	return (value ? sprintf("%.4g", value) : failure[key]) "*"
}

function ratio_cell(figure, other) {
	return other && median("braid", figure) ? sprintf("%.2f", median("braid", figure) / other) : "-"
}

function row(label, cells) {
	printf "%-24s %16s %16s %16s\n", label, cells[1], cells[2], cells[3]
}

END {
	split("8 B latency, us:8 B rate, k/s:1 MiB, MB/s", cells, ":")
	row("", cells)
	for (c = 1; c <= contender_count; c++) {
		for (f in figures)
			cells[f] = median_cell(contenders[c], figures[f])
		row(contenders[c], cells)
	}
	for (f in figures)
		cells[f] = ratio_cell(figures[f], best_peer(figures[f]))
	row("braid / best peer", cells)
	if (rival) {
		for (f in figures)
			cells[f] = ratio_cell(figures[f], median(rival, figures[f]))
		row("braid / " rival, cells)
	}
	printf "%s", notes
}
