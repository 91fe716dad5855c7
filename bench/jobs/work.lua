local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
local counts, total = {}, 0
for _ = 1, tonumber(arg[1]) do
  for line in io.lines("small.txt") do for w in line:gmatch("%a+") do counts[w] = (counts[w] or 0) + 1 end end
  total = total + fib(20)
end
print(total, pcall(error, "caught"))
