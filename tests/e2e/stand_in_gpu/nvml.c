/* The part of NVML that is used. One device of 24 GiB, of which other programs hold 1 and the lane what a file says. */
#include <stdio.h>

typedef struct { unsigned long long total, free, used; } memory;

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "580.65.06"); return 0; }

int nvmlDeviceGetMemoryInfo(void *device, memory *info) {
    unsigned long long lanes = 0;
    FILE *file = fopen("/tmp/stand-in-vram", "r");
    if (file) {
        if (fscanf(file, "%llu", &lanes) != 1) lanes = 0;
        fclose(file);
    }
    info->total = 24ULL << 30;
    info->used = (1ULL << 30) + lanes;
    info->free = info->total - info->used;
    return 0;
}
