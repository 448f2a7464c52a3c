/* A stand-in for Level Zero's loader, built with the real header so that the probe's struct layouts are checked.
   FAKE_ZE_DEVICES has a letter a device: d discrete, i integrated, t tile, c CPU. FAKE_ZE_INIT is zeInit's result. */
#include <level_zero/ze_api.h>
#include <stdlib.h>
#include <string.h>

static const char *devices(void) { return getenv("FAKE_ZE_DEVICES") ?: "dd"; }

ze_result_t zeInit(ze_init_flags_t flags) {
  if (flags != ZE_INIT_FLAG_GPU_ONLY) return ZE_RESULT_ERROR_INVALID_ENUMERATION;
  const char *result = getenv("FAKE_ZE_INIT") ?: "0";
  if (!strcmp(result, "crash")) abort();
  return strtol(result, NULL, 0);
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *drivers) {
  if (drivers) drivers[0] = (ze_driver_handle_t)devices();
  *count = 1;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetProperties(ze_driver_handle_t driver, ze_driver_properties_t *properties) {
  if (properties->stype != ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  properties->driverVersion = 1 << 24 | 3 << 16 | 30000;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *found) {
  for (uint32_t i = 0; found && i < *count; i++) found[i] = (ze_device_handle_t)((char *)driver + i);
  *count = strlen((char *)driver);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *properties) {
  if (properties->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES || properties->pNext)
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  char kind = *(char *)device;
  memset(properties, 0xff, sizeof *properties);
  properties->type = kind == 'c' ? ZE_DEVICE_TYPE_CPU : ZE_DEVICE_TYPE_GPU;
  properties->deviceId = 0x0bda;
  properties->flags = ZE_DEVICE_PROPERTY_FLAG_ECC | (kind == 'i' ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0) |
                      (kind == 't' ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0);
  strcpy(properties->name, kind == 'i' ? "Synthetic UHD" : "Synthetic Max");
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *count,
                                        ze_device_memory_properties_t *banks) {
  for (uint32_t i = 0; banks && i < *count; i++) {
    if (banks[i].stype != ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    memset(&banks[i], 0xff, sizeof banks[i]);
    banks[i].totalSize = 24ull << 30;
  }
  *count = *(char *)device == 't' ? 1 : 2;
  return ZE_RESULT_SUCCESS;
}

const size_t sizes[] = {sizeof(ze_driver_properties_t), sizeof(ze_device_properties_t),
                        sizeof(ze_device_memory_properties_t)};
