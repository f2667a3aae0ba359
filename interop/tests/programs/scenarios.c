/* Corners of MPI's rules, one to a function.
 *
 *   scenarios NAME
 */
#include <dirent.h>
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition)                                                                           \
    if (!(condition)) {                                                                            \
        fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition);                     \
        MPI_Abort(WORLD, 1);                                                                       \
    }

static int rank, size;

static void check_sum(MPI_Comm comm, int value) {
    int members, sum;
    MPI_Comm_size(comm, &members);
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == value * members);
}

static void sums(void) {
    check_sum(WORLD, 1);
    for (int i = 0; i < 2; i++) {
        MPI_Comm split;
        MPI_Comm_split(WORLD, 0, -rank, &split);
        check_sum(split, 2);
        MPI_Comm_free(&split);
    }
}

/* The send is strided, so that the receiver cannot fetch it without the sender's help. */
static void pending_send(void) {
    enum { COUNT = 1 << 20 };
    int *data = calloc(2 * COUNT, sizeof(int));
    MPI_Datatype strided;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Request request;
        data[2 * COUNT - 2] = 7;
        MPI_Isend(data, 1, strided, 1, 0, WORLD, &request);
        MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        usleep(50000); /* Long enough for the sender to fall asleep. */
        MPI_Recv(data, COUNT, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        CHECK(data[COUNT - 1] == 7);
    }
    MPI_Type_free(&strided);
}

static void read_only_inputs(void) {
    enum { COUNT = 600000 };
    size_t bytes = COUNT * sizeof(int);
    int *input = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int *output = malloc(bytes), root = size - 1;
    for (int i = 0; i < COUNT; i++) input[i] = output[i] = i;
    mprotect(input, bytes, PROT_READ);
    MPI_Reduce(rank == root ? MPI_IN_PLACE : input, rank == root ? output : NULL, COUNT, MPI_INT,
               MPI_SUM, root, WORLD);
    for (int i = 0; i < COUNT; i++) CHECK(rank != root || output[i] == i * size);
    MPI_Bcast(rank == root ? input : memset(output, 0, bytes), COUNT, MPI_INT, root, WORLD);
    for (int i = 0; i < COUNT; i++) CHECK(rank == root || output[i] == i);
}

static void odd_buffers(void) {
    /* Old programs send from within the receive buffer. */
    int all[2] = {rank, rank};
    MPI_Allgather(&all[rank], 1, MPI_INT, all, 1, MPI_INT, WORLD);
    CHECK(all[0] == 0 && all[1] == 1);

    int value = rank;
    MPI_Aint address;
    MPI_Datatype absolute;
    MPI_Get_address(&value, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, WORLD);
    CHECK(value == 1);
    MPI_Type_free(&absolute);

    struct { short value; int index; } padded[2] = {{rank, rank}, {rank, rank + 1}};
    MPI_Bcast(padded, 2, MPI_SHORT_INT, 1, WORLD);
    CHECK(padded[1].value == 1 && padded[1].index == 2);

    unsigned long highest = rank ? ULONG_MAX : 1;
    MPI_Allreduce(MPI_IN_PLACE, &highest, 1, MPI_UNSIGNED_LONG, MPI_MAX, WORLD);
    CHECK(highest == ULONG_MAX);
}

static void keep_first(void *first, void *second, int *count, MPI_Datatype *type) {
    (void)type;
    memcpy(second, first, *count * sizeof(int));
}

static void passed_on(void) {
    check_sum(MPI_COMM_SELF, 1);
    MPI_Bcast(NULL, 0, MPI_INT, 0, WORLD);

    long double wide = 1;
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(wide == size);

    MPI_Op op;
    int value = rank + 5, result;
    MPI_Op_create(keep_first, 0, &op);
    MPI_Allreduce(&value, &result, 1, MPI_INT, op, WORLD);
    CHECK(result == 5);

    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &inter);
    MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, inter);
    CHECK(result == 6 - rank);
}

static int handled;

static void count_error(MPI_Comm *comm, int *code, ...) {
    (void)comm, (void)code;
    handled++;
}

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static void fatal_mismatch(void) {
    int data[2] = {0};
    MPI_Allreduce(MPI_IN_PLACE, data, 1 + rank, MPI_INT, MPI_SUM, WORLD);
}

static void errors(void) {
    int data[4] = {0};
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    CHECK(class_of(MPI_Bcast(data, 1, MPI_INT, size, WORLD)) == MPI_ERR_ROOT);
    CHECK(class_of(MPI_Bcast(data, -1, MPI_INT, 0, WORLD)) == MPI_ERR_COUNT);
    CHECK(class_of(MPI_Bcast(data, 1, MPI_DATATYPE_NULL, 0, WORLD)) == MPI_ERR_TYPE);
    CHECK(class_of(MPI_Allreduce(data, data + 1, 1, MPI_FLOAT, MPI_BXOR, WORLD)) == MPI_ERR_OP);
    int code = MPI_Allgather(data, 1 + rank, MPI_INT, data + 2, 1, MPI_INT, WORLD);
    CHECK(code == (rank ? MPI_ERR_ARG : MPI_ERR_OTHER));
    check_sum(WORLD, 1);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, data, 1 + rank, MPI_INT, MPI_SUM, WORLD) == MPI_ERR_NOT_SAME);
    CHECK(handled == 6);
}

static int entries(const char *path) {
    int count = 0;
    DIR *directory = opendir(path);
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static int sum_on_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)value, (void)state;
    check_sum(comm == MPI_COMM_SELF ? WORLD : comm, 3);
    return MPI_SUCCESS;
}

static void lifetimes(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_on_deletion, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    check_sum(WORLD, 1);
    int descriptors = entries("/proc/self/fd"), threads = entries("/proc/self/task");
    /* The MPI gives out the same handle again, for other ranks. */
    for (int i = 0; i < 30; i++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, i % 3 == 1 ? rank : 0, 0, &comm);
        if (rank == 0) MPI_Comm_set_attr(comm, key, NULL);
        check_sum(comm, i);
        if (rank != 0) MPI_Comm_set_attr(comm, key, NULL);
        CHECK(entries("/proc/self/fd") <= descriptors && entries("/proc/self/task") <= threads);
        MPI_Comm_free(&comm);
    }
}

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    int first;
};

static void *sum_often(void *argument) {
    struct worker *worker = argument;
    for (int i = 0; i < 200; i++) check_sum(worker->comm, worker->first + i);
    return NULL;
}

/* In the first round the threads race to start an engine, and in the second to share it. */
static void threads(void) {
    enum { THREADS = 3 };
    for (int round = 0; round < 2; round++) {
        struct worker workers[THREADS];
        for (int t = 0; t < THREADS; t++) MPI_Comm_dup(WORLD, &workers[t].comm);
        for (int i = 0; i < THREADS; i++) {
            int t = rank ? i : THREADS - 1 - i;
            workers[t].first = 1000 * t;
            pthread_create(&workers[t].thread, NULL, sum_often, &workers[t]);
        }
        for (int t = 0; t < THREADS; t++) pthread_join(workers[t].thread, NULL);
        for (int t = 0; t < THREADS; t++) MPI_Comm_free(&workers[t].comm);
    }
}

int main(int argc, char **argv) {
    int level = strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, provided;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided >= level);
#define SCENARIO(name) if (!strcmp(argv[1], #name)) return name(), MPI_Finalize()
    SCENARIO(sums);
    SCENARIO(pending_send);
    SCENARIO(read_only_inputs);
    SCENARIO(odd_buffers);
    SCENARIO(passed_on);
    SCENARIO(errors);
    SCENARIO(fatal_mismatch);
    SCENARIO(lifetimes);
    SCENARIO(threads);
    return MPI_Abort(WORLD, 2);
}
