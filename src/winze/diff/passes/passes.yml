# The built-in passes. All but the last are Mishegos's.
default: [filter-all-failure, filter-ndecoded-same, dedupe, minimize-input, normalize]
dedupe: [dedupe]
same-size-different-decodings:
  [filter-any-failure, filter-ndecoded-different, filter-same-effects, minimize-input, normalize]
size-discrepancies:
  [filter-all-failure, filter-ndecoded-same, filter-incomparable, dedupe, find-size-discrepancies,
   minimize-input, normalize]
status-discrepancies: [filter-all-failure, filter-all-success, dedupe, minimize-input, normalize]
destroy-capstone:
  [filter-all-success, filter-ndecoded-same, dedupe, filter-destroy-capstone, minimize-input, normalize]
destroy-bddisasm:
  [filter-all-success, filter-ndecoded-same, dedupe, filter-destroy-bddisasm, minimize-input, normalize]
destroy-ghidra:
  [filter-all-success, filter-ndecoded-same, dedupe, normalize, filter-ghidra-lock, filter-destroy-ghidra,
   minimize-input]
xed-overaccept:
  [filter-all-success, filter-ndecoded-same, dedupe, filter-xed-find-overaccept, minimize-input, normalize]
xed-underaccept:
  [filter-all-success, filter-ndecoded-same, dedupe, filter-bddisasm-salc, filter-xed-find-underaccept,
   minimize-input, normalize]
one-differs: [find-one-differs, dedupe, normalize]
