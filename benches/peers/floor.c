/* A bare loop, near this machine's limit, for an in-place f32 sum allreduce: no matching, no
 * errors, no sleeping. Timed by the method in docs/performance.md.
 *
 *   floor staged|direct|tcp RANKS BYTES...
 *
 * staged: private buffers, pipelined through shared slots.   direct: buffers in shared memory.
 * tcp: two ranks on one loopback socket, busy-polled.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_RANKS = 16, SAMPLES = 9, LARGE_BYTES = 4096, EAGER = 1024, CHUNK = 65536, TCP_CHUNK = 65536 };

typedef struct {
    _Alignas(128) atomic_uint turn;
    float data[EAGER];
} Eager;

typedef struct {
    Eager eager[2];
    _Alignas(128) atomic_uint arrived;
    _Alignas(128) double seconds;
    _Alignas(128) float part[2][MAX_RANKS][CHUNK];
} Board;

static int rank, ranks, crowded, link_fd;
static Board *boards;
static float *buffers[MAX_RANKS], *mine;
static void (*allreduce)(size_t);

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static void reach(atomic_uint *counter, unsigned turn) {
    while ((int)(atomic_load_explicit(counter, memory_order_acquire) - turn) < 0)
        if (crowded) sched_yield();
}

static void barrier(void) {
    static unsigned turn;
    atomic_store_explicit(&boards[rank].arrived, ++turn, memory_order_release);
    for (int r = 0; r < ranks; r++) reach(&boards[r].arrived, turn);
}

static void add(float *restrict to, const float *restrict from, size_t n) {
    for (size_t i = 0; i < n; i++) to[i] += from[i];
}

static void add_both(float *restrict a, float *restrict b, size_t n) {
    for (size_t i = 0; i < n; i++) a[i] = b[i] = a[i] + b[i];
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void eager(size_t n) {
    static unsigned turn;
    Eager *own = &boards[rank].eager[++turn & 1];
    memcpy(own->data, mine, n * sizeof(float));
    atomic_store_explicit(&own->turn, turn, memory_order_release);
    for (int r = 0; r < ranks; r++) {
        if (r == rank) continue;
        Eager *theirs = &boards[r].eager[turn & 1];
        reach(&theirs->turn, turn);
        add(mine, theirs->data, n);
    }
}

/* Each slot's owner overwrites it with the sum, so a cache line crosses once each way. */
static void staged(size_t n) {
    if (n <= EAGER) return eager(n);
    static unsigned turn;
    size_t each = least(2 * CHUNK / ranks, n / ranks), bytes = each * sizeof(float);
    for (float *at = mine; at < mine + n; at += each * ranks) {
        int side = ++turn & 1;
        for (int r = 0; r < ranks; r++)
            if (r != rank) memcpy(boards[rank].part[side][r], at + r * each, bytes);
        barrier();
        if (ranks == 2) add_both(at + rank * each, boards[!rank].part[side][rank], each);
        for (size_t i = 0; ranks > 2 && i < each; i += 512) {
            size_t m = least(512, each - i);
            for (int r = 0; r < ranks; r++)
                if (r != rank) add(at + rank * each + i, boards[r].part[side][rank] + i, m);
            for (int r = 0; r < ranks; r++)
                if (r != rank) memcpy(boards[r].part[side][rank] + i, at + rank * each + i, m * sizeof(float));
        }
        barrier();
        for (int r = 0; r < ranks; r++)
            if (r != rank) memcpy(at + r * each, boards[rank].part[side][r], bytes);
    }
}

static void direct(size_t n) {
    if (n <= EAGER) return eager(n);
    barrier();
    for (size_t i = rank * (n / ranks), end = i + n / ranks; i < end; i += 512) {
        size_t m = least(512, end - i);
        for (int r = 0; r < ranks; r++)
            if (r != rank) add(mine + i, buffers[r] + i, m);
        for (int r = 0; r < ranks; r++)
            if (r != rank) memcpy(buffers[r] + i, mine + i, m * sizeof(float));
    }
    barrier();
}

static void swap(const float *out, float *in, size_t n) {
    size_t bytes = n * sizeof(float), sent = 0, got = 0;
    while (sent < bytes || got < bytes) {
        ssize_t k = sent < bytes ? send(link_fd, (const char *)out + sent, bytes - sent, MSG_DONTWAIT) : 0;
        if (k > 0) sent += k;
        k = got < bytes ? recv(link_fd, (char *)in + got, bytes - got, MSG_DONTWAIT) : 0;
        if (k > 0) got += k;
        if (k < 0 && errno != EAGAIN) exit(1);
    }
}

static void tcp(size_t n) {
    static float landed[TCP_CHUNK];
    for (size_t i = 0; i < n; i += TCP_CHUNK) {
        size_t m = least(TCP_CHUNK, n - i);
        swap(mine + i, landed, m);
        add(mine + i, landed, m);
    }
}

static double sample(size_t n, long calls) {
    int large = n * sizeof(float) >= LARGE_BYTES;
    double spent = 0;
    barrier();
    double start = now();
    for (long call = 0; call < calls; call++) {
        float v = rank + 1 + (call & 63);
        for (size_t i = 0; i < n; i++) mine[i] = v;
        if (large) barrier(), start = now();
        allreduce(n);
        if (large) spent += now() - start;
    }
    boards[rank].seconds = (large ? spent : now() - start) / calls;
    float want = ranks * (ranks + 1) / 2 + ranks * ((calls - 1) & 63);
    for (size_t i = 0; i < n; i++)
        if (mine[i] != want) fprintf(stderr, "wrong sum at %zu\n", i), exit(1);
    barrier();
    double slowest = 0;
    for (int r = 0; r < ranks; r++) slowest = boards[r].seconds > slowest ? boards[r].seconds : slowest;
    return slowest;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void *shared(size_t bytes) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void loopback_pair(int ends[2]) {
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof at;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&at, size) || listen(listener, 1) || getsockname(listener, (void *)&at, &size) ||
        connect(ends[0], (void *)&at, size))
        perror("loopback"), exit(1);
    ends[1] = accept(listener, NULL, NULL);
    for (int e = 0; e < 2; e++) setsockopt(ends[e], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

int main(int argc, char **argv) {
    ranks = argc > 3 ? atoi(argv[2]) : 0;
    allreduce = !ranks ? NULL : !strcmp(argv[1], "staged") ? staged : !strcmp(argv[1], "direct") ? direct : tcp;
    if (ranks < 2 || ranks > MAX_RANKS || ranks & (ranks - 1) || (allreduce == tcp && ranks != 2))
        return fprintf(stderr, "usage: floor staged|direct|tcp RANKS BYTES... (powers of two)\n"), 2;
    int cores = sysconf(_SC_NPROCESSORS_ONLN), ends[2];
    crowded = ranks > cores;
    boards = shared(ranks * sizeof(Board));
    for (int r = 0; r < ranks; r++) buffers[r] = shared(1 << 28);
    loopback_pair(ends);
    for (int r = 1; r < ranks && !rank; r++)
        if (!fork()) rank = r, prctl(PR_SET_PDEATHSIG, SIGKILL);
    link_fd = ends[rank & 1];
    cpu_set_t core;
    CPU_ZERO(&core);
    CPU_SET(rank % cores, &core);
    sched_setaffinity(0, sizeof core, &core);
    mine = allreduce == direct ? buffers[rank] : malloc(1 << 28);
    for (int a = 3; a < argc; a++) {
        size_t n = strtoull(argv[a], NULL, 10) / sizeof(float);
        sample(n, 2);
        long calls = 2 + (long)(0.01 / sample(n, 4));
        double samples[SAMPLES];
        for (int s = 0; s < SAMPLES; s++) samples[s] = sample(n, calls);
        qsort(samples, SAMPLES, sizeof *samples, ascending);
        if (rank == 0) printf("allreduce,%d,%s,%.3f\n", ranks, argv[a], samples[SAMPLES / 2] * 1e6);
    }
    barrier();
    while (wait(NULL) > 0) {}
}
