# Turns "CONTENDER FIGURE VALUE" lines into a table of medians, with braid's ratios to the best peer
# and to the one that `rival` names. A value that is a word is a failed round, of one figure or,
# for "*", of all that the round left out. The medians also go to the file that `series` names.

BEGIN {
	label["latency_us"] = "8 B latency, us"
	label["rate_k_per_s"] = "8 B rate, k/s"
	label["bandwidth_mb_per_s"] = "1 MiB, MB/s"
}

{
	if (!($1 in known))
		contenders[known[$1] = ++contender_count] = $1
	if ($2 != "*" && !($2 in is_figure))
		figures[is_figure[$2] = ++figure_count] = $2
	rounds[$1, $2]++
	if ($3 ~ /^[0-9]/) {
		insert_sorted($1 SUBSEP $2, $3 + 0)
	} else {
		failure[$1, $2] = $3
		failures[$1, $2]++
	}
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

# Bare loops and the null provider show limits, and carry no program's messages.
function is_peer(contender) {
	return contender !~ /^(braid|bare|null)/
}

function is_time(figure) {
	return figure ~ /(_us|_usec|[^r]_s)(:|$)/
}

function best_peer(figure, i, value, best) {
	for (i = 1; i <= contender_count; i++) {
		value = median(contenders[i], figure)
		if (is_peer(contenders[i]) && value &&
		    (!best || (is_time(figure) ? value < best : value > best)))
			best = value
	}
	return best
}

function median_cell(contender, figure, key, value) {
	key = contender SUBSEP figure
	value = median(contender, figure)
	if (!(key in failure))
		return value ? sprintf(value < 1000 ? "%.4g" : "%.0f", value) : "-"
	notes = notes sprintf("* %s: %s %s in %d of %d rounds\n", contender, figure, failure[key],
		failures[key], rounds[key])
	return (value ? sprintf("%.4g", value) : failure[key]) "*"
}

function add_medians(contender, f, key) {
	heading[++heading_count] = contender
	for (f = 1; f <= figure_count; f++)
		cell[heading_count, f] = median_cell(contender, figures[f])
	key = contender SUBSEP "*"
	if (key in failure)
		notes = notes sprintf("* %s %s; rounds cut short: %d\n", contender, failure[key],
			failures[key])
}

function add_ratios(contender, other, f, own, theirs) {
	heading[++heading_count] = contender " / " other
	for (f = 1; f <= figure_count; f++) {
		own = median(contender, figures[f])
		theirs = other == "best peer" ? best_peer(figures[f]) : median(other, figures[f])
		cell[heading_count, f] = own && theirs ? sprintf("%.2f", own / theirs) : "-"
	}
}

function print_row_for_each_contender(h, f) {
	printf "%-24s", ""
	for (f = 1; f <= figure_count; f++)
		printf " %16s", figures[f] in label ? label[figures[f]] : figures[f]
	for (h = 1; h <= heading_count; h++) {
		printf "\n%-24s", heading[h]
		for (f = 1; f <= figure_count; f++)
			printf " %16s", cell[h, f]
	}
	print ""
}

function print_row_for_each_figure(h, f) {
	for (f = 0; f <= figure_count; f++) {
		printf "%-30s", figures[f]
		for (h = 1; h <= heading_count; h++)
			printf "  %" (length(heading[h]) < 7 ? 7 : length(heading[h])) "s",
				f ? cell[h, f] : heading[h]
		print ""
	}
}

# For gnuplot: a column for each contender, and a row for each figure and size.
function write_series(c, f, row) {
	for (f = 0; f <= figure_count; f++) {
		row = f ? figures[f] : "figure:size"
		sub(":", " ", row)
		for (c = 1; c <= contender_count; c++)
			row = row " " (!f ? contenders[c] : median(contenders[c], figures[f]))
		print row >series
	}
}

END {
	for (c = 1; c <= contender_count; c++)
		add_medians(contenders[c])
	for (c = 1; c <= contender_count; c++)
		if (contenders[c] ~ /^braid/)
			add_ratios(contenders[c], "best peer")
	if (rival)
		add_ratios("braid", rival)
	if (figure_count <= 3)
		print_row_for_each_contender()
	else
		print_row_for_each_figure()
	for (c = 1; c <= contender_count; c++)
		runs = runs (c > 1 ? ", " : "") count[contenders[c], figures[1]] + 0
	printf "runs that count: %s\n%s", runs, notes
	if (series)
		write_series()
}
