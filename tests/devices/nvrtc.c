// An NVRTC that counts its compilations, and gives every kernel the same text.
//
// The build defines LOG (a folder), MAJOR, MINOR and TARGETS. While LOG/refuse exists, no kernel compiles.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const int targets[] = {TARGETS};
static const char ptx[] = "mock", complaint[] = "kernel.cu(1): error: the mock refuses";

int nvrtcVersion(int *major, int *minor) { *major = MAJOR; *minor = MINOR; return 0; }
int nvrtcGetNumSupportedArchs(int *count) { *count = sizeof targets / sizeof *targets; return 0; }
int nvrtcGetSupportedArchs(int *all) { memcpy(all, targets, sizeof targets); return 0; }
int nvrtcCreateProgram(void **program) { *program = (void *)ptx; return 0; }

int nvrtcCompileProgram(void) {
    FILE *file = fopen(LOG "/compiled", "a");
    fputs("kernel\n", file);
    fclose(file);
    return access(LOG "/refuse", F_OK) == 0 ? 6 : 0;
}

int nvrtcGetPTXSize(void *program, size_t *size) { *size = sizeof ptx; return 0; }
int nvrtcGetPTX(void *program, char *text) { strcpy(text, ptx); return 0; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { *size = sizeof complaint; return 0; }
int nvrtcGetProgramLog(void *program, char *text) { strcpy(text, complaint); return 0; }
