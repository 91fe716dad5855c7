// Exceptions through destructors, virtual calls, libc callbacks and threads.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace shop {

struct Noisy {
    int id;
    ~Noisy() { std::printf("drop %d\n", id); }
};

struct Shape {
    virtual ~Shape() = default;
    virtual int area() const = 0;
};

struct Square : Shape {
    int side;
    explicit Square(int side) : side(side) {}
    int area() const override {
        if (side < 0) throw std::domain_error("negative side");
        return side * side;
    }
};

__attribute__((noinline)) int price(int depth) {
    Noisy guard{depth};
    if (depth == 0) throw 17;
    return price(depth - 1) + 1;
}

__attribute__((noinline)) int price(const std::map<std::string, int> &list, const char *item) {
    return list.at(item);
}

template <typename T> __attribute__((noinline)) T twice(T value) { return value + value; }

}  // namespace shop

int main(int argc, char **) {
    try {
        try {
            shop::price(2 + argc);
        } catch (const std::exception &) {
            std::puts("wrong handler");
        } catch (...) {
            std::puts("passing it on");
            throw;
        }
    } catch (int value) {
        std::printf("caught %d\n", value);
    }

    std::vector<std::unique_ptr<shop::Shape>> shapes;
    for (int side : {3, -1, 4}) shapes.push_back(std::make_unique<shop::Square>(side));
    for (auto &shape : shapes) try {
            std::printf("area %d\n", shape->area());
        } catch (const std::logic_error &error) {
            std::puts(error.what());
        }

    try {
        std::printf("%d\n", shop::price({{"tea", 2}}, "coffee"));
    } catch (const std::out_of_range &) {
        std::printf("no coffee %d %.1f\n", shop::twice(argc), shop::twice(1.5 * argc));
    }

    try {
        int numbers[] = {3, 1, 2};
        std::qsort(numbers, 3, sizeof(int), [](const void *, const void *) -> int { throw std::string("from libc"); });
    } catch (const std::string &text) {
        std::puts(text.c_str());
    }

    try {
        std::async(std::launch::async, [] { return shop::price(1); }).get();
    } catch (int value) {
        std::printf("from a thread %d\n", value);
    }
    return 3;
}
