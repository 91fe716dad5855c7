// Accept an input if one JSON library, chosen with -D, parses all of it as strictly as it can.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(JANSSON)
#include <jansson.h>

static const char *complaint(const char *text, size_t size) {
    static json_error_t error;
    json_t *value = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    json_decref(value);
    return value ? NULL : error.text;
}
#elif defined(JSON_C)
#include <json-c/json.h>

static const char *complaint(const char *text, size_t size) {
    json_tokener *parser = json_tokener_new();
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    json_object_put(json_tokener_parse_ex(parser, text, size + 1));
    enum json_tokener_error error = json_tokener_get_error(parser);
    size_t end = json_tokener_get_parse_end(parser);
    json_tokener_free(parser);
    return error ? json_tokener_error_desc(error) : end < size ? "text after the value" : NULL;
}
#elif defined(YAJL)
#include <yajl/yajl_parse.h>

static const char *complaint(const char *text, size_t size) {
    static char message[200];
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    int failed = yajl_parse(parser, (const unsigned char *)text, size) || yajl_complete_parse(parser);
    if (failed) {
        unsigned char *error = yajl_get_error(parser, 0, NULL, 0);
        snprintf(message, sizeof message, "%s", error);
        yajl_free_error(parser, error);
    }
    yajl_free(parser);
    return failed ? message : NULL;
}
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = memcpy(calloc(size + 1, 1), data, size);
    const char *problem = complaint(text, size);
    if (problem) fprintf(stderr, "%s\n", problem);
    free(text);
    return problem ? -1 : 0;
}
