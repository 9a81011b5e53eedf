/* The one function of the Ethos-U core driver that tosaic's C output calls. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ethosu_driver;

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *commands, int command_bytes, uint64_t *regions,
                     const size_t *region_bytes, int region_count, void *user);

#ifdef __cplusplus
}
#endif
