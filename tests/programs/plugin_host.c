// Opens a plug-in by its bare name, so the loader must know who asks. It does so twice.
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    char text[16] = {0};
    if (!fread(text, 1, sizeof text - 1, stdin)) return 2;
    int score = 0;
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen("libplugin.so", RTLD_NOW);
        if (!plugin) return puts(dlerror()), 3;
        int (*judge)(const char *) = dlsym(plugin, "judge");
        score += judge(text);
        dlclose(plugin);
    }
    printf("score %d\n", score);
    return 0;
}
