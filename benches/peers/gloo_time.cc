// Times Gloo's in-place f32 sum allreduce over loopback TCP by the method in docs/performance.md.
//
//   gloo_time RANKS BYTES...
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <vector>

using Context = std::shared_ptr<gloo::rendezvous::Context>;
using Reduce = void (*)(void*, const void*, const void*, size_t);

static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class T> static void allreduce(const Context& context, T* data, size_t count, Reduce op) {
    gloo::AllreduceOptions options(context);
    options.setOutput(data, count);
    options.setReduceFunction(op);
    gloo::allreduce(options);
}

static void barrier(const Context& context) {
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
}

static double sample(const Context& context, std::vector<float>& data, long calls) {
    bool large = data.size() * sizeof(float) >= 4096;
    barrier(context);
    double spent = 0, start = now();
    for (long call = 0; call < calls; call++) {
        std::fill(data.begin(), data.end(), context->rank + 1 + (call & 63));
        if (large) barrier(context), start = now();
        allreduce(context, data.data(), data.size(), gloo::sum<float>);
        if (large) spent += now() - start;
    }
    if (!large) spent = now() - start;
    float want = context->size * (context->size + 1) / 2 + context->size * ((calls - 1) & 63);
    if (std::count(data.begin(), data.end(), want) != (long)data.size()) std::abort();
    allreduce(context, &spent, 1, gloo::max<double>);
    return spent / calls;
}

int main(int argc, char** argv) {
    if (argc < 3) return fprintf(stderr, "usage: gloo_time RANKS BYTES...\n"), 2;
    int ranks = atoi(argv[1]), rank = 0;
    char folder[] = "/tmp/gloo-XXXXXX";
    if (!mkdtemp(folder)) return perror("mkdtemp"), 1;
    for (int r = 1; r < ranks && !rank; r++)
        if (!fork()) rank = r;
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    gloo::rendezvous::FileStore store(folder);
    auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
    context->connectFullMesh(store, device);
    for (int a = 2; a < argc; a++) {
        std::vector<float> data(std::stoull(argv[a]) / sizeof(float));
        sample(context, data, 2);
        long calls = 2 + (long)(0.01 / sample(context, data, 4));
        std::vector<double> samples(9);
        for (double& s : samples) s = sample(context, data, calls);
        std::sort(samples.begin(), samples.end());
        if (rank == 0) printf("allreduce,%d,%s,%.3f\n", ranks, argv[a], samples[4] * 1e6), fflush(stdout);
    }
    barrier(context);
    if (rank) _exit(0);
    while (wait(nullptr) > 0) {}
    std::filesystem::remove_all(folder);
    _exit(0);
}
