// How processes end and multiply.

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>

#include "raw_hsa.h"

// exit_with STATUS
SCENARIO(exit_with) {
    Session session;
    session.submit_stages(4);
    session.queue.finish();
    exit(number(0, 0));
}

// Returns from main with 4 kernels done, 200 racing the exit, and 3 that can never end.
SCENARIO(exit_in_flight) {
    Session session;
    session.submit_stages(4);
    session.queue.finish();
    session.queue.submit(session.kernels.call("empty"), 200);
    session.queue.submit(session.kernels.call("wait_for", session.gpu.shared<uint32_t>(), 1u), 3);
}

static int status_of_child(const std::function<void()> &body) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        body();
        _exit(99);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

// Forks four times, each with 20 more kernels in flight. Each child ends in another way.
SCENARIO(forks) {
    Session session;
    const std::function<void()> endings[] = {
        [] { exit(3); },
        [] { _exit(4); },
        [] { execlp("true", "true", nullptr); },
        [] { raise(SIGTERM); },
    };
    for (auto &ending : endings) {
        hsa_signal_t gate = new_signal();
        session.submit_stages(10);
        session.queue.submit(barrier({gate}));
        session.submit_stages(10);
        printf("child ended with %#x\n", status_of_child(ending));
        set(gate, 0);
    }
    session.close();
}

// A launcher without GPU work: it starts two workers that run 8 kernels each.
SCENARIO(launcher) {
    std::string program = own_path();
    OK(status_of_child([&] { execl(program.c_str(), "worker", "stages", "8", nullptr); }));
    OK(status_of_child([] {
        Session session;
        session.submit_stages(8);
        session.close();
        exit(0);
    }));
}
