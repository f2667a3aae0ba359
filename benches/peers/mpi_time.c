/* Times MPI collectives by the method in docs/performance.md and checks their results.
 *
 *   mpirun -n RANKS mpi_time OP[,OP...] BYTES...
 *
 * Prints "op,ranks,bytes,microseconds" for each pair. An OP is one of NAMES, on f32 unless it ends
 * in one of SUFFIXES, as allreduce_f64 does. BYTES is one rank's block, rounded down to elements.
 * In the v-forms rank r's block has r elements more; in alltoallv that is what each rank sends to r.
 */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "elements.h"

typedef enum {
    BARRIER, BCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTERV, SCAN, EXSCAN,
    GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV,
    IBARRIER, IBCAST, IALLREDUCE, IALLGATHER, OPS
} Op;
static const char *const NAMES[OPS] = {
    "barrier", "bcast", "reduce", "allreduce", "reduce_scatter", "reduce_scatterv", "scan", "exscan",
    "gather", "gatherv", "scatter", "scatterv", "allgather", "allgatherv", "alltoall", "alltoallv",
    "ibarrier", "ibcast", "iallreduce", "iallgather",
};
enum { SAMPLES = 9, LARGE_BYTES = 4096, MAX_RANKS = 1024, MAX_BF16_RANKS = 16 };
static const double SAMPLE_SECONDS = 0.01;

static int rank, ranks;

/* The collective being measured. */
static Op op;
static Element element;
static MPI_Datatype type;
static MPI_Op sum;
static void *in, *out;

/* Blocks laid end to end: one for each rank, or this rank's once from each rank. */
typedef struct {
    int counts[MAX_RANKS], offsets[MAX_RANKS], total;
} Layout;
static Layout blocks, own_blocks;

#define FAIL(status, ...) (fprintf(stderr, __VA_ARGS__), MPI_Abort(MPI_COMM_WORLD, status), exit(status))

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

/* bf16 holds integers exactly only up to 256, so its values are smaller. */
static int value(int from, long call) { return from + 1 + (call & (element == BF16 ? 7 : 63)); }

static int sum_below(int end, long call) {
    int total = 0;
    for (int r = 0; r < end; r++) total += value(r, call);
    return total;
}

static int input_count(int root) {
    switch (op) {
    case SCATTER: case SCATTERV: return rank == root ? blocks.total : 0;
    case REDUCE_SCATTER: case REDUCE_SCATTERV: case ALLTOALL: case ALLTOALLV: return blocks.total;
    default: return blocks.counts[rank];
    }
}

static void run(int root) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    const int *counts = blocks.counts, *offsets = blocks.offsets, count = counts[rank];
    switch (op) {
    case BARRIER: MPI_Barrier(world); return;
    case BCAST: MPI_Bcast(in, count, type, root, world); return;
    case REDUCE: MPI_Reduce(in, out, count, type, sum, root, world); return;
    case ALLREDUCE: MPI_Allreduce(MPI_IN_PLACE, in, count, type, sum, world); return;
    case REDUCE_SCATTER: MPI_Reduce_scatter_block(in, out, count, type, sum, world); return;
    case REDUCE_SCATTERV: MPI_Reduce_scatter(in, out, counts, type, sum, world); return;
    case SCAN: MPI_Scan(MPI_IN_PLACE, in, count, type, sum, world); return;
    case EXSCAN: MPI_Exscan(MPI_IN_PLACE, in, count, type, sum, world); return;
    case GATHER: MPI_Gather(in, count, type, out, count, type, root, world); return;
    case GATHERV: MPI_Gatherv(in, count, type, out, counts, offsets, type, root, world); return;
    case SCATTER: MPI_Scatter(in, count, type, out, count, type, root, world); return;
    case SCATTERV: MPI_Scatterv(in, counts, offsets, type, out, count, type, root, world); return;
    case ALLGATHER: MPI_Allgather(in, count, type, out, count, type, world); return;
    case ALLGATHERV: MPI_Allgatherv(in, count, type, out, counts, offsets, type, world); return;
    case ALLTOALL: MPI_Alltoall(in, count, type, out, count, type, world); return;
    case ALLTOALLV:
        MPI_Alltoallv(in, counts, offsets, type, out, own_blocks.counts, own_blocks.offsets, type, world);
        return;
    case IBARRIER: MPI_Ibarrier(world, &request); break;
    case IBCAST: MPI_Ibcast(in, count, type, root, world, &request); break;
    case IALLREDUCE: MPI_Iallreduce(MPI_IN_PLACE, in, count, type, sum, world, &request); break;
    case IALLGATHER: MPI_Iallgather(in, count, type, out, count, type, world, &request); break;
    case OPS: abort();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void expect(const void *data, int offset, int count, int want) {
    for (int i = offset; i < offset + count; i++) {
        double got = get(element, data, i);
        if (got != want) FAIL(1, "%s: rank %d element %d is %g, not %d\n", NAMES[op], rank, i, got, want);
    }
}

static void expect_from_each(const Layout *layout, long call) {
    for (int r = 0; r < ranks; r++) expect(out, layout->offsets[r], layout->counts[r], value(r, call));
}

static void check(long call) {
    int root = call % ranks, count = blocks.counts[rank];
    switch (op) {
    case BCAST: case IBCAST: expect(in, 0, count, value(root, call)); break;
    case REDUCE: if (rank == root) expect(out, 0, count, sum_below(ranks, call)); break;
    case ALLREDUCE: case IALLREDUCE: expect(in, 0, count, sum_below(ranks, call)); break;
    case REDUCE_SCATTER: case REDUCE_SCATTERV: expect(out, 0, count, sum_below(ranks, call)); break;
    case SCAN: expect(in, 0, count, sum_below(rank + 1, call)); break;
    case EXSCAN: if (rank > 0) expect(in, 0, count, sum_below(rank, call)); break;
    case GATHER: case GATHERV: if (rank == root) expect_from_each(&blocks, call); break;
    case SCATTER: case SCATTERV: expect(out, 0, count, value(root, call)); break;
    case ALLGATHER: case ALLGATHERV: case IALLGATHER: expect_from_each(&blocks, call); break;
    case ALLTOALL: case ALLTOALLV: expect_from_each(&own_blocks, call); break;
    case BARRIER: case IBARRIER: case OPS: break;
    }
}

/* Seconds per call on the slowest rank. */
static double sample(long calls) {
    int large = blocks.counts[0] * WIDTHS[element] >= LARGE_BYTES;
    double spent = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    for (long call = 0; call < calls; call++) {
        int root = call % ranks;
        set_all(element, in, input_count(root), value(rank, call));
        if (large) {
            MPI_Barrier(MPI_COMM_WORLD);
            start = now();
        }
        run(root);
        if (large) spent += now() - start;
    }
    if (!large) spent = now() - start;
    check(calls - 1);
    MPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return spent / calls;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void lay_out(Layout *layout, int first, int growth) {
    layout->total = 0;
    for (int r = 0; r < ranks; r++) {
        layout->offsets[r] = layout->total;
        layout->total += layout->counts[r] = first + r * growth;
    }
}

static void measure(const char *name, size_t bytes) {
    size_t count = bytes / WIDTHS[element];
    if (count > (size_t)(INT_MAX / ranks - ranks)) FAIL(2, "%zu bytes overflow MPI's int counts\n", bytes);
    int growth = NAMES[op][strlen(NAMES[op]) - 1] == 'v';
    lay_out(&blocks, count, growth);
    lay_out(&own_blocks, blocks.counts[rank], 0);
    size_t room = (size_t)blocks.counts[ranks - 1] * ranks + 1;
    in = calloc(room, WIDTHS[element]);
    out = calloc(room, WIDTHS[element]);
    if (!in || !out) FAIL(1, "no memory for blocks of %zu bytes\n", bytes);

    sample(ranks);
    long calls = ranks * (1 + (long)(SAMPLE_SECONDS / sample(2 * ranks) / ranks));
    double samples[SAMPLES];
    for (int s = 0; s < SAMPLES; s++) samples[s] = sample(calls);
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    if (rank == 0) printf("%s,%d,%zu,%.3f\n", name, ranks, bytes, samples[SAMPLES / 2] * 1e6);
    fflush(stdout);
    free(in);
    free(out);
}

/* Sets `op` and `element` from a name such as "allreduce_f64". */
static void choose(const char *name) {
    for (op = 0; op < OPS; op++) {
        size_t length = strlen(NAMES[op]);
        if (strncmp(name, NAMES[op], length)) continue;
        for (element = 0; element < ELEMENTS; element++)
            if (!name[length] || !strcmp(name + length, SUFFIXES[element])) return;
    }
    FAIL(2, "unknown operation: %s\n", name);
}

static size_t parse_bytes(const char *text) {
    if (!*text || text[strspn(text, "0123456789")]) FAIL(2, "not a number of bytes: %s\n", text);
    return strtoull(text, NULL, 10);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 2) FAIL(2, "usage: mpi_time OP[,OP...] BYTES...\n");
    for (char *rest = argv[1], *name; (name = strsep(&rest, ","));) {
        choose(name);
        int most = element == BF16 ? MAX_BF16_RANKS : MAX_RANKS;
        if (ranks > most) FAIL(2, "%s takes at most %d ranks, not %d\n", name, most, ranks);
        type = datatype_of(element);
        sum = sum_of(element);
        if (op == BARRIER || op == IBARRIER) measure(name, 0);
        else for (int a = 2; a < argc; a++) measure(name, parse_bytes(argv[a]));
        if (sum != MPI_SUM) MPI_Op_free(&sum);
    }
    return MPI_Finalize();
}
