%%
[a-z]+ return 1;
[0-9]+ return 2;
