/* The values of mpi.h's macros, which differ between MPIs. abi.rs has the same layouts. */
#include <mpi.h>
#include <stdint.h>

#ifdef INT_HANDLES
typedef int handle;
#else
typedef void *handle;
#endif
_Static_assert(sizeof(MPI_Comm) == sizeof(handle) && sizeof(MPI_Group) == sizeof(handle) &&
                   sizeof(MPI_Datatype) == sizeof(handle) && sizeof(MPI_Op) == sizeof(handle) &&
                   sizeof(MPI_Errhandler) == sizeof(handle),
               "handles are neither all ints nor all pointers");
_Static_assert(sizeof(MPI_Aint) == sizeof(intptr_t) && sizeof(MPI_Count) == sizeof(int64_t),
               "MPI_Aint or MPI_Count has an unusual size");

enum family { SIGNED, UNSIGNED, FLOAT, COMPLEX, LOGICAL, BYTE, TEXT };

/* The commonest come first, since the search is linear. */
static const struct predefined {
    MPI_Datatype datatype;
    enum family family;
    unsigned size;
} predefined[] = {
    {MPI_DOUBLE, FLOAT, sizeof(double)},
    {MPI_INT, SIGNED, sizeof(int)},
    {MPI_FLOAT, FLOAT, sizeof(float)},
    {MPI_BYTE, BYTE, 1},
    {MPI_CHAR, TEXT, 1},
    {MPI_LONG, SIGNED, sizeof(long)},
    {MPI_LONG_LONG, SIGNED, sizeof(long long)},
    {MPI_UNSIGNED, UNSIGNED, sizeof(unsigned)},
    {MPI_UNSIGNED_LONG, UNSIGNED, sizeof(long)},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED, sizeof(long long)},
    {MPI_INT64_T, SIGNED, 8},
    {MPI_UINT64_T, UNSIGNED, 8},
    {MPI_INT32_T, SIGNED, 4},
    {MPI_UINT32_T, UNSIGNED, 4},
    {MPI_C_DOUBLE_COMPLEX, COMPLEX, 2 * sizeof(double)},
    {MPI_C_FLOAT_COMPLEX, COMPLEX, 2 * sizeof(float)},
    {MPI_C_BOOL, LOGICAL, sizeof(_Bool)},
    {MPI_SHORT, SIGNED, sizeof(short)},
    {MPI_UNSIGNED_SHORT, UNSIGNED, sizeof(short)},
    {MPI_SIGNED_CHAR, SIGNED, 1},
    {MPI_UNSIGNED_CHAR, UNSIGNED, 1},
    {MPI_INT16_T, SIGNED, 2},
    {MPI_UINT16_T, UNSIGNED, 2},
    {MPI_INT8_T, SIGNED, 1},
    {MPI_UINT8_T, UNSIGNED, 1},
};

enum operator { SUM, MAX, MIN, PROD, LAND, LOR, LXOR, BAND, BOR, BXOR };

static const struct builtin {
    MPI_Op op;
    enum operator operator;
} builtin[] = {
    {MPI_SUM, SUM}, {MPI_MAX, MAX},   {MPI_MIN, MIN},   {MPI_PROD, PROD}, {MPI_LAND, LAND},
    {MPI_LOR, LOR}, {MPI_LXOR, LXOR}, {MPI_BAND, BAND}, {MPI_BOR, BOR},   {MPI_BXOR, BXOR},
};

_Static_assert(sizeof predefined / sizeof *predefined == 25, "abi.rs has this length");
_Static_assert(sizeof builtin / sizeof *builtin == 10, "abi.rs has this length");

const struct {
    const struct predefined *predefined;
    const struct builtin *builtin;
    void *in_place;
    MPI_Status *status_ignore;
    MPI_Comm comm_world, comm_null;
    MPI_Datatype datatype_null, byte, int64;
    MPI_Op max;
    MPI_Errhandler errors_return;
    int any_source, undefined, unequal;
    int combiner_named, combiner_dup, combiner_contiguous;
    int err_arg, err_not_same, err_intern, err_other;
} allhands_mpi_abi = {
    predefined,
    builtin,
    MPI_IN_PLACE,
    MPI_STATUS_IGNORE,
    MPI_COMM_WORLD, MPI_COMM_NULL,
    MPI_DATATYPE_NULL, MPI_BYTE, MPI_INT64_T,
    MPI_MAX,
    MPI_ERRORS_RETURN,
    MPI_ANY_SOURCE, MPI_UNDEFINED, MPI_UNEQUAL,
    MPI_COMBINER_NAMED, MPI_COMBINER_DUP, MPI_COMBINER_CONTIGUOUS,
    MPI_ERR_ARG, MPI_ERR_NOT_SAME, MPI_ERR_INTERN, MPI_ERR_OTHER,
};

/* How a datatype was made, or MPI_UNDEFINED if by one of MPI 4's large-count functions, about
 * which the older queries raise an error. */
int allhands_mpi_combiner(MPI_Datatype datatype, int *combiner) {
#if MPI_VERSION >= 4
    MPI_Count unused, large_counts = 0;
    int code = PMPI_Type_get_envelope_c(datatype, &unused, &unused, &large_counts, &unused, combiner);
    if (large_counts) *combiner = MPI_UNDEFINED;
    return code;
#else
    int unused;
    return PMPI_Type_get_envelope(datatype, &unused, &unused, &unused, combiner);
#endif
}
