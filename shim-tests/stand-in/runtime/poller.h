#pragma once

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <vector>

/// Visits a changing set of things on a thread of its own. It must never be destroyed.
template <class T> class Poller {
public:
    /// `visit` returns whether it had work.
    explicit Poller(bool (*visit)(T &)) {
        std::thread([this, visit] {
            for (;;) usleep(visit_all(visit) ? 1 : 200);
        }).detach();
    }

    void add(T *item) {
        std::lock_guard hold(lock);
        items.push_back(item);
    }

    /// Once this returns, the item is not being visited.
    void remove(T *item) {
        std::lock_guard hold(lock);
        items.erase(std::find(items.begin(), items.end(), item));
    }

private:
    std::mutex lock;
    std::vector<T *> items;

    bool visit_all(bool (*visit)(T &)) {
        std::lock_guard hold(lock);
        bool had_work = false;
        for (T *item : items) had_work |= visit(*item);
        return had_work;
    }
};
