// corpus: [b"hello", b"get thing", b"subtract"]
#include <iostream>
#include <string>
#include <vector>

#include "common.h"

int main() {
    std::vector<std::string> words;
    for (std::string word; std::cin >> word;) words.push_back(word);
    if (words.empty()) return 1;
    if (words[0] == "shutdown")  // wall: magic
        behind();
    return 0;
}
