proc f n {expr {$n < 2 ? $n : [f [incr n -1]] + [f [incr n -1]]}}
puts "[f 15] [catch {error x}]"
