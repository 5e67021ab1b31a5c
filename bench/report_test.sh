#!/bin/bash
# The report's arithmetic, on samples whose medians and ratios are known.
set -euo pipefail

samples='reference 1 1
reference 2 4
reference 3 2
reference 4 10
quick 1 2
quick 2 4
quick 3 void
quick 4 12
wide 1 0.5
wide 2 2
wide 3 4
wide 4 9
lost 1 void'
rows='reference us - -
quick us reference <=1.5
wide us reference >=1
lost us reference <=1'

diff - <(awk -v rounds=4 -f "$(dirname "$0")/report.awk" <(echo "$samples") <(echo "$rows") | tr -s ' ') <<END
row median least most n ratio to target
reference 3.000 us 1.000 10.000 4
quick 4.000 us 2.000 12.000 3 1.20 reference <=1.5 met
wide 3.000 us 0.500 9.000 4 0.70 reference >=1 MISSED
lost no valid sample
END
