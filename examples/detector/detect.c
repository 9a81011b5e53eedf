/* From a camera's grey bytes to boxes. The firmware has called ethosu_init. */

#include <stdio.h>

#include "detector.h"

__attribute__((aligned(DETECTOR_ALIGNMENT))) static uint8_t arena[DETECTOR_ARENA_SIZE];

int detect(struct ethosu_driver *driver, const uint8_t *frame)
{
    int status;

    for (int at = 0; at < DETECTOR_INPUT_IMAGE_COUNT; at++) {
        detector_input_image(arena)[at] = (int8_t)(frame[at] - 128);
    }
    status = detector_run(driver, arena, NULL);
    for (int row = 0; status == DETECTOR_OK && row < *detector_output_count(arena); row++) {
        const float *box = detector_output_boxes(arena) + 4 * row;

        printf("%.0f,%.0f to %.0f,%.0f: %.2f\n", box[0], box[1], box[2], box[3], detector_output_scores(arena)[row]);
    }
    return status;
}
