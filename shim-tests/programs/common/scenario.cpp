#include "scenario.h"

#include <unistd.h>

#include <cinttypes>
#include <climits>
#include <fstream>
#include <iterator>
#include <map>
#include <vector>

static std::vector<const char *> arguments;

static std::map<std::string, void (*)()> &scenarios() {
    static std::map<std::string, void (*)()> all;
    return all;
}

bool add_scenario(const char *name, void (*body)()) {
    CHECK(scenarios().emplace(name, body).second);
    return true;
}

void fail(const char *file, int line, const char *what, long status) {
    fprintf(stderr, "%s:%d: failed: %s (status %ld)\n", file, line, what, status);
    _exit(1);
}

const char *argument(int index) {
    CHECK(size_t(index) < arguments.size());
    return arguments[index];
}

uint64_t number(int index, uint64_t otherwise) {
    return size_t(index) < arguments.size() ? std::stoull(arguments[index]) : otherwise;
}

void measure(const char *name, uint64_t value) {
    FILE *file = fopen("measurements", "a");
    CHECK(file);
    fprintf(file, "%s %" PRIu64 "\n", name, value);
    OK(fclose(file));
}

void sleep_ms(unsigned milliseconds) { usleep(milliseconds * 1000); }

std::string read_file(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    CHECK(file);
    return {std::istreambuf_iterator<char>(file), {}};
}

std::string own_path() {
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    CHECK(length > 0);
    return {path, size_t(length)};
}

std::string kernels_image(const std::string &architecture) {
    std::string program = own_path();
    return read_file(program.substr(0, program.rfind('/')) + "/../kernels-" + architecture + ".co");
}

int main(int argc, char **argv) {
    auto found = scenarios().find(argc > 1 ? argv[1] : "");
    if (found == scenarios().end()) {
        fprintf(stderr, "Usage: %s SCENARIO [ARGUMENT...]\nScenarios:\n", argv[0]);
        for (auto &scenario : scenarios()) fprintf(stderr, "  %s\n", scenario.first.c_str());
        return 2;
    }
    // Tests read the output while the program runs, and a fork must not repeat it.
    setvbuf(stdout, nullptr, _IOLBF, 0);
    arguments.assign(argv + 2, argv + argc);
    found->second();
    printf("%s: done\n", argv[1]);
}
