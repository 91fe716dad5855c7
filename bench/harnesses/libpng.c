/* Decode a PNG from memory, row by row, with its checksums enforced. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <png.h>

#include "image_cap.h"

#define MAX_CHUNK_BYTES (8 << 20)

static const uint8_t *unread;
static size_t unread_size;
static png_bytep row; /* Not a local, whose value a longjmp could lose. */

static void give_up(png_structp decoder, png_const_charp message) { png_longjmp(decoder, 1); }

static void stay_silent(png_structp decoder, png_const_charp message) {}

static void read_input(png_structp decoder, png_bytep out, size_t size) {
    if (size > unread_size) png_error(decoder, "input ended");
    memcpy(out, unread, size);
    unread += size;
    unread_size -= size;
}

/* Without a cap, a chunk's length field alone can make libpng allocate and clear 2 GB. */
static png_voidp allocate(png_structp decoder, png_alloc_size_t size) {
    return size > MAX_CHUNK_BYTES ? NULL : malloc(size);
}

static void release(png_structp decoder, png_voidp memory) { free(memory); }

static void decode(png_structp decoder, png_infop info) {
    png_set_read_fn(decoder, NULL, read_input);
    png_read_info(decoder, info);
    png_uint_32 height = png_get_image_height(decoder, info);
    if (too_large(png_get_image_width(decoder, info), height)) return;
    png_set_expand(decoder);
    png_set_scale_16(decoder);
    png_set_gray_to_rgb(decoder);
    int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, info);
    row = png_malloc(decoder, png_get_rowbytes(decoder, info));
    for (int pass = 0; pass < passes; pass++)
        for (png_uint_32 y = 0; y < height; y++) png_read_row(decoder, row, NULL);
    png_read_end(decoder, info);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    unread = data;
    unread_size = size;
    row = NULL;
    png_structp decoder =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, give_up, stay_silent, NULL, allocate, release);
    png_infop info = png_create_info_struct(decoder);
    if (info) {
        if (!setjmp(png_jmpbuf(decoder))) decode(decoder, info);
    }
    png_free(decoder, row);
    png_destroy_read_struct(&decoder, &info, NULL);
    return 0;
}
