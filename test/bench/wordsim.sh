# How well each kind of model agrees with people on the word pairs of WordSim-353.
#
#   make bench BENCH=wordsim WORDSIM=/path/to/combined.csv VECTORS=/path/to/glove.6B.100d.txt
#
# WORDSIM has a heading, and then two words and a score on each line.  VECTORS may be left out.
# shellcheck shell=bash disable=SC2154

if [[ ${WORDSIM:-} ]]; then
	want wordnet-base test -f /usr/share/wordnet/data.noun
	install_missing
	tr '\t' , <"$WORDSIM" >"$work/pairs.tsv"
	[[ ! ${VECTORS:-} ]] || cat "$VECTORS" >"$work/vectors.tsv"
	chmod a+r "$work"/*.tsv
	run_sql -v vectors="${VECTORS:+$work/vectors.tsv}" -f test/bench/common.sql -f test/bench/wordsim.psql
else
	echo "wordsim: left out, since WORDSIM does not name its file"
fi
