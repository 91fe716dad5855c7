/* Decode a JPEG from memory, row by row. */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>

#include "image_cap.h"

static jmp_buf failed;

static void give_up(j_common_ptr decoder) { longjmp(failed, 1); }

static void stay_silent(j_common_ptr decoder) {}

static void decode(j_decompress_ptr decoder, const uint8_t *data, size_t size) {
    jpeg_mem_src(decoder, data, size);
    jpeg_read_header(decoder, TRUE);
    if (too_large(decoder->image_width, decoder->image_height)) return;
    jpeg_start_decompress(decoder);
    JDIMENSION row_size = decoder->output_width * decoder->output_components;
    JSAMPARRAY row = decoder->mem->alloc_sarray((j_common_ptr)decoder, JPOOL_IMAGE, row_size, 1);
    while (decoder->output_scanline < decoder->output_height) jpeg_read_scanlines(decoder, row, 1);
    jpeg_finish_decompress(decoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors)};
    errors.error_exit = give_up;
    errors.output_message = stay_silent;
    if (!setjmp(failed)) {
        jpeg_create_decompress(&decoder);
        decode(&decoder, data, size);
    }
    jpeg_destroy_decompress(&decoder);
    return 0;
}
