/* A stand-in for HIP's runtime with two GPUs, built with the real header. FAKE_HIP is "full" or "forgetful". */
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

static int is(const char *fault) { return !strcmp(getenv("FAKE_HIP") ?: "", fault); }

const char *hipGetErrorName(hipError_t error) { return "hipErrorOutOfMemory"; }
hipError_t hipSetDevice(int device) { return hipSuccess; }
hipError_t hipDeviceSynchronize(void) { return hipSuccess; }

hipError_t hipGetDeviceCount(int *count) {
  *count = 2;
  return hipSuccess;
}

hipError_t hipDeviceGetName(char *name, int length, hipDevice_t device) {
  strncpy(name, "Synthetic Instinct, by HIP", length);
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
  *free = 60ull << 30, *total = 64ull << 30;
  return hipSuccess;
}

hipError_t hipMalloc(void **memory, size_t size) {
  *memory = calloc(1, size);
  return is("full") ? hipErrorOutOfMemory : hipSuccess;
}

hipError_t hipMemsetD32(hipDeviceptr_t memory, int value, size_t count) {
  for (size_t i = is("forgetful"); i < count; i++) ((int *)memory)[i] = value;
  return hipSuccess;
}

hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) {
  memcpy(to, from, size);
  return hipSuccess;
}
