struct p { int x, y; };
int f(struct p *p, int n) { int s = 0; while (n--) s += p[n].x / p[n].y; return s; }
