/* Preloaded before glibc, it counts each thread's calls of the allocator. */
#include <errno.h>
#include <stddef.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

static __thread long calls __attribute__((tls_model("initial-exec")));

void *malloc(size_t size) { return calls++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return calls++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return calls++, __libc_realloc(old, size); }
void *aligned_alloc(size_t step, size_t size) { return calls++, __libc_memalign(step, size); }
int posix_memalign(void **out, size_t step, size_t size) { return (*out = aligned_alloc(step, size)) ? 0 : ENOMEM; }
void free(void *old) { calls += old != NULL, __libc_free(old); }

/* Those that one call of a PortAudio callback makes. */
long counted(int (*callback)(void *, void *, unsigned long, void *, unsigned long, void *), void *input, void *output,
             unsigned long frames, void *state) {
    long before = calls;
    callback(input, output, frames, NULL, 0, state);
    return calls - before;
}
