// A harness that cuts its input into typed values.
#include <fuzzer/FuzzedDataProvider.h>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzedDataProvider provider(data, size);
    if (provider.ConsumeIntegral<uint32_t>() != 0xc0ffee42) return 0;
    if (provider.ConsumeRemainingBytesAsString() == "tea") abort();
    return 0;
}
