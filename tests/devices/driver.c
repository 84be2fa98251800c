// A CUDA driver whose cards compute nothing: every result reads as zeros.
//
// The build defines LOG (a folder), VERSION, CARDS (a name and a compute capability each), and INIT (the body of
// cuInit). While LOG/kill exists, the process is killed at its fifth kernel.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct { const char *name; int major, minor; } cards[] = {CARDS};

static void note(const char *path, const char *text) {
    FILE *file = fopen(path, "a");
    fprintf(file, "%s\n", text);
    fclose(file);
}

int cuInit(unsigned flags) { INIT; }
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int *count) { *count = sizeof cards / sizeof *cards; return 0; }
int cuDeviceGet(int *card, int ordinal) { *card = ordinal; return 0; }
int cuDeviceGetName(char *name, int room, int card) { snprintf(name, room, "%s", cards[card].name); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int card) { *bytes = 1ul << 32; return 0; }

int cuDeviceGetAttribute(int *value, int which, int card) {
    switch (which) {
    case 10: *value = 32; break;             // threads in a warp
    case 16: *value = 108; break;            // multiprocessors
    case 5: case 6: case 7: *value = 65535; break;  // the sides of a grid
    case 75: *value = cards[card].major; break;
    case 76: *value = cards[card].minor; break;
    case 97: *value = 99 << 10; break;       // shared memory, as on the smallest card with bf16
    default: *value = 1024;                  // the threads and sides of a block
    }
    return 0;
}

int cuGetErrorName(int code, const char **name) {
    static char text[32];
    snprintf(text, sizeof text, "MOCK_ERROR_%d", code);
    *name = text;
    return 0;
}
int cuGetErrorString(int code, const char **text) { return cuGetErrorName(code, text); }

// NVRTC 13 asks for the driver's private cache, and does without if that is not supported.
int cuGetExportTable(void) { return 801; }

int cuModuleLoadData(void **module, const char *ptx) {
    static int loaded;
    if (++loaded == 5 && access(LOG "/kill", F_OK) == 0) kill(getpid(), SIGKILL);
    note(LOG "/loaded", ptx);
    note(LOG "/cards", getenv("CUDA_VISIBLE_DEVICES"));
    *module = &loaded;
    return 0;
}

int cuMemAllocAsync(size_t *address, size_t bytes, void *stream) { *address = 1ul << 40; return 0; }
int cuMemAllocHost_v2(void **memory, size_t bytes) { *memory = calloc(bytes, 1); return 0; }
int cuMemFreeHost(void *memory) { free(memory); return 0; }
int cuMemcpyDtoHAsync_v2(void *to, size_t from, size_t bytes, void *stream) { memset(to, 0, bytes); return 0; }

// The fields of CUDA_MEMCPY2D, each in a word.
int cuMemcpy2DAsync_v2(const size_t *copy, void *stream) {
    enum { TO_HOST = 10, WIDTH = 14, HEIGHT = 15 };
    if (copy[TO_HOST]) memset((void *)copy[TO_HOST], 0, copy[WIDTH] * copy[HEIGHT]);
    return 0;
}

#define MAKES(name) int name(void **handle) { *handle = (void *)cards; return 0; }
MAKES(cuDevicePrimaryCtxRetain) MAKES(cuStreamCreate) MAKES(cuEventCreate) MAKES(cuModuleGetFunction)

#define SUCCEEDS(name) int name(void) { return 0; }
SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuMemFreeAsync) SUCCEEDS(cuMemcpyHtoDAsync_v2) SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuLaunchKernel)
