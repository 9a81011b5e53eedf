/* Firmware for the host, with a test double of the driver. The double stores what call N is given in
 * N.commands and N.region0 onwards, and then plays the NPU: it copies the file `results` over the arena. */

#include <stdio.h>
#include <stdlib.h>

#include <ethosu_driver.h>

#include "model.h"

static int calls;

static void store(const char *what, const void *bytes, size_t count)
{
    char name[32];
    FILE *file;

    sprintf(name, "%d.%s", calls, what);
    file = fopen(name, "wb");
    if ((uintptr_t)bytes % 16 != 0 || fwrite(bytes, 1, count, file) != count || fclose(file) != 0) {
        abort();
    }
}

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *commands, int command_bytes, uint64_t *regions,
                     const size_t *region_bytes, int region_count, void *user)
{
    static const char *const names[] = {"region0", "region1", "region2"};
    FILE *results = fopen("results", "rb");
    int region;

    (void)driver;
    (void)user;
    store("commands", commands, (size_t)command_bytes);
    for (region = 0; region < region_count; region++) {
        store(names[region], (const void *)(uintptr_t)regions[region], region_bytes[region]);
    }
    calls++;
    return results != NULL && fread((void *)(uintptr_t)regions[1], 1, region_bytes[1], results) > 0 ? 0 : -1;
}

int main(void)
{
    __attribute__((aligned(MODEL_ALIGNMENT))) static uint8_t arena[MODEL_ARENA_SIZE], cache[MODEL_CACHE_SIZE + 1];

    printf("self-test %d", model_self_test(NULL, arena, cache));
    printf(", runs %d", model_run(NULL, arena, cache));
    printf(" %d", model_run(NULL, arena, cache));
    printf(", misaligned %d", model_run(NULL, arena + 1, cache));
    return 0;
}
