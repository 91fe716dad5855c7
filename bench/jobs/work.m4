define(`n', `ifelse($1, 0, , `$1 n(decr($1))')')n(50)
