/* A stand-in for HIP's runtime, built with the real header. With -DMACA it has MetaX's names, and no header to check.
   The variable that MASK names chooses among FAKE_DEVICES devices, by the last digit of each entry. FAKE_FORGETFUL is
   the one that loses a byte, and FAKE_CRASHING the one that ends the process. With FAKE_FULL none has memory. */
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

#include "fake_threads.h"

#ifdef MACA
#define API(name) mc##name
#define MASK "MACA_VISIBLE_DEVICES"
#define NAME_OF_ERROR mcGetErrorString
#else
#define API(name) hip##name
#define MASK "HIP_VISIBLE_DEVICES"
#define NAME_OF_ERROR hipGetErrorName
#endif

static int visible[64];
static __thread int current;
static int is(const char *fault) { return getenv(fault) && atoi(getenv(fault)) == current; }

const char *NAME_OF_ERROR(hipError_t error) { return "out of memory"; }
hipError_t API(DeviceSynchronize)(void) { return hipSuccess; }

hipError_t API(GetDeviceCount)(int *count) {
  *count = 0;
  if (!getenv(MASK)) for (; *count < atoi(getenv("FAKE_DEVICES") ?: "2"); ++*count) visible[*count] = *count;
  else for (char *entry = strtok(strdup(getenv(MASK)), ","); entry; entry = strtok(0, ","))
    visible[(*count)++] = entry[strlen(entry) - 1] - '0';
  return hipSuccess;
}

hipError_t API(SetDevice)(int device) {
  current = visible[device];
  if (is("FAKE_CRASHING")) wait_for_threads(2), abort();
  return hipSuccess;
}

hipError_t API(DeviceGetName)(char *name, int length, hipDevice_t device) {
  strncpy(name, "Synthetic Instinct, by HIP", length);
  return hipSuccess;
}

hipError_t API(MemGetInfo)(size_t *free, size_t *total) {
  *free = 60ull << 30, *total = 64ull << 30;
  return hipSuccess;
}

hipError_t API(Malloc)(void **memory, size_t size) {
  *memory = calloc(1, size);
  return getenv("FAKE_FULL") ? hipErrorOutOfMemory : hipSuccess;
}

hipError_t API(Memset)(void *memory, int value, size_t size) {
  memset(memory, value, size - is("FAKE_FORGETFUL"));
  return hipSuccess;
}

hipError_t API(Memcpy)(void *to, const void *from, size_t size, hipMemcpyKind kind) {
  memcpy(to, from, size);
  return kind == hipMemcpyDeviceToHost ? hipSuccess : hipErrorInvalidValue;
}
