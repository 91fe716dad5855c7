.text
f: add 8(%rbx), %rax
jnz f
ret
