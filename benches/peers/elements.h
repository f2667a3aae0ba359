/* The element types that mpi_time.c measures, each with the operator that sums it. */
#pragma once
#include <mpi.h>
#include <stdint.h>
#include <string.h>

typedef enum { F32, F64, I32, BF16, USER, ELEMENTS } Element;
static const char *const SUFFIXES[ELEMENTS] = {"_f32", "_f64", "_i32", "_bf16", "_user"};
static const size_t WIDTHS[ELEMENTS] = {4, 8, 4, 2, 4};

static float from_bf16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Rounds to nearest, ties to even. */
static uint16_t to_bf16(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* This stands in for a built-in kernel, so it gets the widest vectors as those do. */
#ifdef __x86_64__
__attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#endif
static void add_bf16(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    const uint16_t *restrict a = from;
    uint16_t *restrict b = to;
    for (int i = 0, n = *count; i < n; i++) b[i] = to_bf16(from_bf16(a[i]) + from_bf16(b[i]));
}

static void add_f32(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    const float *restrict a = from;
    float *restrict b = to;
    for (int i = 0, n = *count; i < n; i++) b[i] += a[i];
}

static MPI_Datatype datatype_of(Element element) {
    const MPI_Datatype types[ELEMENTS] = {MPI_FLOAT, MPI_DOUBLE, MPI_INT32_T, MPI_UINT16_T, MPI_FLOAT};
    return types[element];
}

static MPI_Op sum_of(Element element) {
    MPI_Op sum = MPI_SUM;
    if (element == BF16) MPI_Op_create(add_bf16, 1, &sum);
    if (element == USER) MPI_Op_create(add_f32, 1, &sum);
    return sum;
}

static void set_all(Element element, void *data, size_t count, int value) {
    switch (element) {
    case F64: for (size_t i = 0; i < count; i++) ((double *)data)[i] = value; break;
    case I32: for (size_t i = 0; i < count; i++) ((int32_t *)data)[i] = value; break;
    case BF16: for (size_t i = 0; i < count; i++) ((uint16_t *)data)[i] = to_bf16(value); break;
    default: for (size_t i = 0; i < count; i++) ((float *)data)[i] = value;
    }
}

static double get(Element element, const void *data, size_t i) {
    switch (element) {
    case F64: return ((const double *)data)[i];
    case I32: return ((const int32_t *)data)[i];
    case BF16: return from_bf16(((const uint16_t *)data)[i]);
    default: return ((const float *)data)[i];
    }
}
