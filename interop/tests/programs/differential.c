/* Makes random collective calls twice, as MPI_X and as PMPI_X, and compares all of the memory.
 *
 *   differential SEED CASES
 *
 * Prints how many calls on rank 0 the library should have taken.
 */
#include <complex.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { BARRIER, BCAST, GATHER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER, KINDS };

/* All ranks draw the same numbers from `shared`, and different ones from `own`. */
static uint64_t shared, own;

static unsigned draw(uint64_t *state, unsigned bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 33) % bound;
}

static int draw_count(void) {
    static const int bounds[] = {3, 3, 20, 20, 20, 300, 300, 5000, 5000, 5000, 40000, 150000};
    return draw(&shared, bounds[draw(&shared, LENGTH(bounds))]);
}

/* One call's arguments. The offsets are into the memory that it is given. */
struct call {
    int kind, root;
    bool in_place;
    size_t send, recv;
    int send_count, recv_count;
    MPI_Datatype send_type, recv_type;
    MPI_Op op;
    MPI_Comm comm;
};

#define DEFINE_CALLER(name, P)                                                                     \
    static void name(struct call c, char *memory) {                                                \
        void *send = c.in_place ? MPI_IN_PLACE : memory + c.send, *recv = memory + c.recv;         \
        int sends = c.send_count, count = c.recv_count;                                            \
        MPI_Datatype from = c.send_type, type = c.recv_type;                                       \
        switch (c.kind) {                                                                          \
        case BARRIER: P##_Barrier(c.comm); break;                                                  \
        case BCAST: P##_Bcast(recv, count, type, c.root, c.comm); break;                           \
        case GATHER: P##_Gather(send, sends, from, recv, count, type, c.root, c.comm); break;      \
        case ALLGATHER: P##_Allgather(send, sends, from, recv, count, type, c.comm); break;        \
        case ALLTOALL: P##_Alltoall(send, sends, from, recv, count, type, c.comm); break;          \
        case REDUCE: P##_Reduce(send, recv, count, type, c.op, c.root, c.comm); break;             \
        case ALLREDUCE: P##_Allreduce(send, recv, count, type, c.op, c.comm); break;               \
        default: P##_Reduce_scatter_block(send, recv, count, type, c.op, c.comm);                  \
        }                                                                                          \
    }
DEFINE_CALLER(call_ours, MPI)
DEFINE_CALLER(call_theirs, PMPI)

/* Ways to describe pairs of ints, of which no pair spans more than SPAN bytes. */
enum { SPAN = 4 * sizeof(int) };
static MPI_Datatype pairs[8];

static void make_pairs(void) {
    MPI_Datatype strided;
    pairs[0] = MPI_INT;
    MPI_Type_contiguous(2, MPI_INT, &pairs[1]);
    MPI_Type_dup(pairs[1], &pairs[2]);
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, SPAN, &pairs[3]);
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &pairs[4]); /* swapped */
    MPI_Type_contiguous(1, pairs[4], &pairs[5]);
    MPI_Type_create_indexed_block(1, 2, (int[]){1}, MPI_INT, &pairs[6]); /* shifted */
#if MPI_VERSION >= 4
    MPI_Type_contiguous_c(2, MPI_INT, &pairs[7]);
#else
    MPI_Type_contiguous(1, MPI_2INT, &pairs[7]);
#endif
    MPI_Type_free(&strided);
    for (size_t i = 1; i < LENGTH(pairs); i++) MPI_Type_commit(&pairs[i]);
}

static void describe(int count, int *described, MPI_Datatype *type) {
    *type = pairs[draw(&own, LENGTH(pairs))];
    *described = *type == MPI_INT ? 2 * count : count;
}

/* Values are small, so that no order of combining five of them rounds or overflows. */
#define DEFINE_FILL(name, type, value)                                                             \
    static void name(void *memory, size_t bytes) {                                                 \
        for (size_t i = 0; i < bytes / sizeof(type); i++) ((type *)memory)[i] = value;             \
    }
DEFINE_FILL(fill_i8, int8_t, (int)draw(&own, 5) - 2)
DEFINE_FILL(fill_i16, int16_t, (int)draw(&own, 9) - 4)
DEFINE_FILL(fill_i32, int32_t, (int)draw(&own, 9) - 4)
DEFINE_FILL(fill_i64, int64_t, (int)draw(&own, 9) - 4)
DEFINE_FILL(fill_u8, uint8_t, draw(&own, 3))
DEFINE_FILL(fill_u16, uint16_t, draw(&own, 8))
DEFINE_FILL(fill_u32, uint32_t, draw(&own, 8))
DEFINE_FILL(fill_u64, uint64_t, draw(&own, 8))
DEFINE_FILL(fill_bool, bool, draw(&own, 2))
DEFINE_FILL(fill_float, float, draw(&own, 8) - 3.5)
DEFINE_FILL(fill_double, double, draw(&own, 8) - 3.5)
DEFINE_FILL(fill_float_complex, float complex, 8 + draw(&own, 4) + I)
DEFINE_FILL(fill_double_complex, double complex, 8 + draw(&own, 4) + I)
DEFINE_FILL(fill_noise, uint32_t, draw(&own, 1u << 31))

static const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN,  MPI_LAND,   MPI_LOR,
                             MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
enum { FIRST_PASSED_OP = 10 };

/* Each datatype, with the range of `ops` that apply to it. */
static const struct element {
    MPI_Datatype type;
    void (*fill)(void *, size_t);
    int first_op, end_op;
} elements[] = {
    {MPI_SIGNED_CHAR, fill_i8, 0, 10},   {MPI_INT8_T, fill_i8, 0, 10},
    {MPI_SHORT, fill_i16, 0, 10},        {MPI_INT16_T, fill_i16, 0, 10},
    {MPI_INT, fill_i32, 0, 10},          {MPI_INT32_T, fill_i32, 0, 10},
    {MPI_LONG, fill_i64, 0, 10},         {MPI_LONG_LONG, fill_i64, 0, 10},
    {MPI_INT64_T, fill_i64, 0, 10},      {MPI_UNSIGNED_CHAR, fill_u8, 0, 10},
    {MPI_UINT8_T, fill_u8, 0, 10},       {MPI_UNSIGNED_SHORT, fill_u16, 0, 10},
    {MPI_UINT16_T, fill_u16, 0, 10},     {MPI_UNSIGNED, fill_u32, 0, 10},
    {MPI_UINT32_T, fill_u32, 0, 10},     {MPI_UNSIGNED_LONG, fill_u64, 0, 10},
    {MPI_UINT64_T, fill_u64, 0, 10},     {MPI_UNSIGNED_LONG_LONG, fill_u64, 0, 10},
    {MPI_FLOAT, fill_float, 0, 4},       {MPI_DOUBLE, fill_double, 0, 4},
    {MPI_C_BOOL, fill_bool, 4, 7},       {MPI_BYTE, fill_u8, 7, 10},
    {MPI_2INT, fill_i32, 10, 12},        {MPI_C_FLOAT_COMPLEX, fill_float_complex, 0, 2},
    {MPI_C_DOUBLE_COMPLEX, fill_double_complex, 0, 2},
};

/* Returns whether the library should have taken the call. */
static bool compare(MPI_Comm comm, int number) {
    int rank, size, count = draw_count();
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    struct call c = {.kind = draw(&shared, KINDS), .comm = comm};
    c.root = draw(&shared, 1000) % size;
    bool is_off_root = (c.kind == GATHER || c.kind == REDUCE) && rank != c.root;
    bool is_taken = size > 1 && (count > 0 || c.kind == BARRIER);
    c.in_place = draw(&shared, 3) == 0 && !is_off_root;
    /* MPICH 4.0 itself crashes on a large reduce in place at any other root. */
    if (c.kind == REDUCE && c.root != 0) c.in_place = false;

    void (*fill)(void *, size_t) = fill_noise;
    if (c.kind >= REDUCE) {
        struct element element = elements[draw(&shared, LENGTH(elements))];
        int op = element.first_op + draw(&shared, element.end_op - element.first_op);
        c.op = ops[op], c.recv_type = element.type, c.recv_count = count, fill = element.fill;
        is_taken &= op < FIRST_PASSED_OP;
    } else {
        describe(count, &c.send_count, &c.send_type);
        describe(count, &c.recv_count, &c.recv_type);
        /* What MPI ignores may be anything. */
        if (c.in_place) c.send_count = -1, c.send_type = MPI_DATATYPE_NULL;
        if (is_off_root) c.recv_count = -1, c.recv_type = MPI_DATATYPE_NULL;
    }

    bool is_one_block = c.kind <= BCAST || c.kind == REDUCE || c.kind == ALLREDUCE;
    c.recv = ((size_t)count * (is_one_block ? 1 : size) + 1) * SPAN;
    size_t bytes = 2 * c.recv;
    char *ours = malloc(bytes), *theirs = malloc(bytes);
    fill(ours, bytes);
    memcpy(theirs, ours, bytes);
    call_ours(c, ours);
    call_theirs(c, theirs);
    if (c.kind == REDUCE_SCATTER && c.in_place) { /* The rest of the input may be overwritten. */
        int width;
        MPI_Type_size(c.recv_type, &width);
        bytes = c.recv + (size_t)count * width;
    }
    if (memcmp(ours, theirs, bytes)) {
        fprintf(stderr, "case %d differs on rank %d of %d: kind %d, count %d, root %d, in place %d\n",
                number, rank, size, c.kind, count, c.root, c.in_place);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    free(ours);
    free(theirs);
    return is_taken;
}

int main(int argc, char **argv) {
    int rank, taken = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    shared = atoi(argv[1]), own = shared * 1000 + rank;
    make_pairs();
    /* Each split is used for a few cases. The first is used before the world is. */
    MPI_Comm split = MPI_COMM_NULL;
    for (int number = 0; number < atoi(argv[2]); number++) {
        if (number % 20 == 0) {
            if (number) MPI_Comm_free(&split);
            MPI_Comm_split(MPI_COMM_WORLD, draw(&own, 4) == 0, draw(&own, 100), &split);
        }
        taken += compare(number < 10 || draw(&shared, 2) ? split : MPI_COMM_WORLD, number);
    }
    if (rank == 0) printf("%d\n", taken);
    return MPI_Finalize();
}
