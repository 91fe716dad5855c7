"""Any programs that should agree: their answers, and the search that sets them against each other."""
