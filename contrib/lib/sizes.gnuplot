# gnuplot -c sizes.gnuplot SERIES PICTURE: latency and bandwidth against size, from medians.awk.
set terminal svg size 1000,440 font "sans,12" background "white" noenhanced
set output ARG2
set multiplot layout 1,2
set logscale x 2
set logscale y 10
set xrange [1:2**24]
set xtics 1, 16
set format x "%.0b %BB"
set xlabel "message size"
set grid
set datafile missing NaN
set key top left Left reverse font ",10"
columns = system("head -n 1 '".ARG1."'")

# A contender that failed has 0.
taken(figure, c) = strcol(1) eq figure && column(c) > 0 ? column(c) : NaN
width(c) = word(columns, c)[1:5] eq "braid" ? 3 : 1

set title "Half a round trip, us"
plot for [c = 3:words(columns)] ARG1 skip 1 using 2:(taken("one_way_us", c)) \
	with lines linewidth width(c) title word(columns, c)

set title "Bandwidth, MB/s"
set key bottom right
plot for [c = 3:words(columns)] ARG1 skip 1 using 2:($2 / taken("streamed_us", c)) \
	with lines linewidth width(c) title word(columns, c)
