// Virtual calls, exceptions through destructors, and threads, with a system call at each turn.
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <thread>

struct Asker {
    virtual void ask() = 0;
    virtual ~Asker() { getpgrp(); }
};

struct Polite : Asker {
    void ask() override { getppid(); }
};

struct Rude : Asker {
    void ask() override { throw std::runtime_error(std::to_string(getuid())); }
};

__attribute__((noinline)) static void visit(int turn) {
    std::unique_ptr<Asker> asker(turn % 2 ? static_cast<Asker *>(new Rude) : new Polite);
    asker->ask();
    if (turn) visit(turn - 1);
}

static void rounds() {
    for (int turn = 0; turn < 5; turn++) try {
            visit(turn);
        } catch (const std::exception &) {
            getgid();
        }
}

int main() {
    std::thread other(rounds);
    rounds();
    other.join();
    std::puts("done");
}
