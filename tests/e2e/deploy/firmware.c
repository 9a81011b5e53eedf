/* Firmware for the host. It runs the self-test, and then each sample of the file `inputs` into the file `outputs`.
 * The macros PORT_IN and PORT_OUT name the ports' accessors, and BYTES_IN and BYTES_OUT their sizes.
 *
 * Its driver sends the commands and the regions to standard output, each after its size. It then reads the arena, as
 * the NPU left it, from standard input. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ethosu_driver.h>

#include "model.h"

static void send_size(size_t size)
{
    const uint32_t word = (uint32_t)size;

    fwrite(&word, sizeof word, 1, stdout);
}

static void send_part(const void *bytes, size_t size)
{
    if ((uintptr_t)bytes % 16 != 0) {
        abort();
    }
    send_size(size);
    fwrite(bytes, 1, size, stdout);
}

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *commands, int command_bytes, uint64_t *regions,
                     const size_t *region_bytes, int region_count, void *user)
{
    int region;

    (void)driver;
    (void)user;
    send_size((size_t)region_count + 1);
    send_part(commands, (size_t)command_bytes);
    for (region = 0; region < region_count; region++) {
        send_part((const void *)(uintptr_t)regions[region], region_bytes[region]);
    }
    fflush(stdout);
    return fread((void *)(uintptr_t)regions[1], region_bytes[1], 1, stdin) == 1 ? 0 : -1;
}

int main(void)
{
    __attribute__((aligned(MODEL_ALIGNMENT))) static uint8_t arena[MODEL_ARENA_SIZE + 16], cache[MODEL_CACHE_SIZE + 1];
    FILE *inputs = fopen("inputs", "rb"), *outputs = fopen("outputs", "wb");
    int status = MODEL_OK;

    memset(arena, 0x5a, sizeof arena);
    /* Firmware that was written for an earlier header may be aligned to no more than this. */
    fprintf(stderr, "self-test %d", model_self_test(NULL, arena + 16, cache));
    fprintf(stderr, ", misaligned %d", model_run(NULL, arena + 8, cache));
    model_reset(arena);
    while (status == MODEL_OK && fread(PORT_IN(arena), BYTES_IN, 1, inputs) == 1) {
        status = model_run(NULL, arena, cache);
        fwrite(PORT_OUT(arena), BYTES_OUT, 1, outputs);
    }
    fprintf(stderr, ", runs %d", status);
    return fclose(outputs);
}
