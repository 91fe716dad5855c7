bits 64
%rep 20
add rax, [rbx+8]
jnz $$
%endrep
