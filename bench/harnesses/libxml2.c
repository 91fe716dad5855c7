/* Parse an XML document from memory into a tree. */
#include <stdint.h>

#include <libxml/parser.h>

/* Some errors, such as those of character encodings, ignore XML_PARSE_NOERROR. */
static void stay_silent(void *context, const char *format, ...) {}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    xmlInitParser();
    xmlSetGenericErrorFunc(NULL, stay_silent);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int options = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING;
    xmlFreeDoc(xmlReadMemory((const char *)data, (int)size, "input.xml", NULL, options));
    xmlResetLastError();
    return 0;
}
