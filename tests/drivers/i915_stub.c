// Preloaded, this is an Intel GPU's kernel driver that agrees to everything and executes nothing.
// Debian ships such a shim for AMD's and Apple's GPUs, but not for Intel's.
//
// I915_STUB holds the PCI id, the subslices, the units in each, and 1 if it has memory of its own.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <i915_drm.h>
#include <linux/dma-buf.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xf86drm.h>

static int pci_id, subslices, units, own_memory;

// The device is one sparse file, so mapping needs no help. A buffer's handle is its first page.
static int device_file;
static atomic_uint next_page = 1;
enum { kPage = 4096 };
static char kNode[] = "i915-stub";

__attribute__((constructor)) static void start(void) {
  const char* text = getenv("I915_STUB");
  if (!text || sscanf(text, "%i %i %i %i", &pci_id, &subslices, &units, &own_memory) != 4) abort();
  device_file = memfd_create(kNode, MFD_CLOEXEC);
  if (ftruncate(device_file, (off_t)kPage << 32) != 0) abort();
}

static uint32_t allocate(uint64_t bytes) { return atomic_fetch_add(&next_page, bytes / kPage + 1); }

int drmGetDevice2(int file, uint32_t flags, drmDevicePtr* found) {
  static char* nodes[DRM_NODE_MAX] = {[DRM_NODE_PRIMARY] = kNode, [DRM_NODE_RENDER] = kNode};
  static drmPciBusInfo place = {.dev = 2};
  static drmPciDeviceInfo model = {.vendor_id = 0x8086};
  static drmDevice device = {.nodes = nodes,
                             .available_nodes = 1 << DRM_NODE_RENDER,
                             .bustype = DRM_BUS_PCI,
                             .businfo.pci = &place,
                             .deviceinfo.pci = &model};
  model.device_id = pci_id;
  *found = &device;
  return 0;
}

int drmGetDevices2(uint32_t flags, drmDevicePtr found[], int room) {
  if (found) drmGetDevice2(-1, flags, found);
  return 1;
}

void drmFreeDevice(drmDevicePtr* device) {}
void drmFreeDevices(drmDevicePtr devices[], int count) {}

int open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  return strcmp(path, kNode) == 0 ? dup(device_file)
                                  : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
int open(const char* path, int flags, ...) __attribute__((alias("open64")));
int __open64_2(const char* path, int flags) { return open64(path, flags, 0); }

// Each of these fills in zeroed memory, and returns how much of it.
static int describe_topology(struct drm_i915_query_topology_info* info) {
  info->max_slices = 1;
  info->max_subslices = subslices;
  info->max_eus_per_subslice = units;
  info->subslice_offset = 1;
  info->subslice_stride = (subslices + 7) / 8;
  info->eu_offset = info->subslice_offset + info->subslice_stride;
  info->eu_stride = units / 8;
  info->data[0] = 1;
  for (int i = 0; i < subslices; ++i) info->data[info->subslice_offset + i / 8] |= 1 << i % 8;
  memset(info->data + info->eu_offset, 0xff, subslices * info->eu_stride);
  return sizeof *info + info->eu_offset + subslices * info->eu_stride;
}

static int describe_engines(struct drm_i915_query_engine_info* info) {
  info->num_engines = 1;
  info->engines[0].engine.engine_class = I915_ENGINE_CLASS_RENDER;
  return sizeof *info + sizeof info->engines[0];
}

static int describe_memory(struct drm_i915_query_memory_regions* info) {
  const uint64_t bytes = 16ull << 30;
  info->num_regions = own_memory ? 2 : 1;
  for (unsigned i = 0; i < info->num_regions; ++i) {
    info->regions[i] = (struct drm_i915_memory_region_info){
        .region.memory_class = i == 0 ? I915_MEMORY_CLASS_SYSTEM : I915_MEMORY_CLASS_DEVICE,
        .probed_size = bytes,
        .unallocated_size = bytes,
        .probed_cpu_visible_size = bytes,
        .unallocated_cpu_visible_size = bytes};
  }
  return sizeof *info + info->num_regions * sizeof info->regions[0];
}

static void answer_query(struct drm_i915_query_item* item) {
  void* answer = calloc(1, kPage);
  int bytes = -EINVAL;
  switch (item->query_id) {
    case DRM_I915_QUERY_TOPOLOGY_INFO:
    case DRM_I915_QUERY_GEOMETRY_SUBSLICES: bytes = describe_topology(answer); break;
    case DRM_I915_QUERY_ENGINE_INFO: bytes = describe_engines(answer); break;
    case DRM_I915_QUERY_MEMORY_REGIONS: bytes = describe_memory(answer); break;
  }
  if (bytes > 0 && bytes <= item->length) memcpy((void*)item->data_ptr, answer, bytes);
  item->length = bytes;
  free(answer);
}

static int parameter(int name) {
  switch (name) {
    case I915_PARAM_CHIPSET_ID: return pci_id;
    case I915_PARAM_CS_TIMESTAMP_FREQUENCY: return 19200000;
    case I915_PARAM_MMAP_GTT_VERSION: return 4;
    case I915_PARAM_REVISION:
    case I915_PARAM_PERF_REVISION: return 0;
    default: return 1;  // it has every feature
  }
}

static void tell_name(char* text, __kernel_size_t* length) {
  *length = strlen("i915");
  if (text) memcpy(text, "i915", *length);
}

#define REQUEST(name) _IOC_NR(DRM_IOCTL_##name)
#define AS(type) ((struct type*)argument)

static void answer(int request, void* argument) {
  const uint64_t address_space = 1ull << 48;
  switch (request) {
    case REQUEST(VERSION):
      AS(drm_version)->version_major = 1;
      AS(drm_version)->version_minor = 6;
      tell_name(AS(drm_version)->name, &AS(drm_version)->name_len);
      tell_name(AS(drm_version)->date, &AS(drm_version)->date_len);
      tell_name(AS(drm_version)->desc, &AS(drm_version)->desc_len);
      break;
    case REQUEST(GET_CAP): AS(drm_get_cap)->value = 1; break;
    case REQUEST(SYNCOBJ_CREATE): AS(drm_syncobj_create)->handle = 1; break;
    case REQUEST(SYNCOBJ_HANDLE_TO_FD): AS(drm_syncobj_handle)->fd = dup(device_file); break;
    case REQUEST(PRIME_HANDLE_TO_FD): AS(drm_prime_handle)->fd = dup(device_file); break;
    case REQUEST(I915_GETPARAM):
      *AS(drm_i915_getparam)->value = parameter(AS(drm_i915_getparam)->param);
      break;
    case REQUEST(I915_GEM_CREATE):
    case REQUEST(I915_GEM_CREATE_EXT):  // it begins like the other
      AS(drm_i915_gem_create)->handle = allocate(AS(drm_i915_gem_create)->size);
      break;
    case REQUEST(I915_GEM_USERPTR): AS(drm_i915_gem_userptr)->handle = allocate(0); break;
    case REQUEST(I915_GEM_MMAP_OFFSET):
      AS(drm_i915_gem_mmap_offset)->offset = (uint64_t)AS(drm_i915_gem_mmap_offset)->handle * kPage;
      break;
    case REQUEST(I915_GEM_CONTEXT_CREATE): AS(drm_i915_gem_context_create)->ctx_id = 1; break;
    case REQUEST(I915_GEM_CONTEXT_GETPARAM):
      AS(drm_i915_gem_context_param)->value =
          AS(drm_i915_gem_context_param)->param == I915_CONTEXT_PARAM_GTT_SIZE ? address_space : 0;
      break;
    case REQUEST(I915_GEM_GET_APERTURE):
      *AS(drm_i915_gem_get_aperture) =
          (struct drm_i915_gem_get_aperture){address_space, address_space};
      break;
    case REQUEST(I915_QUERY):
      for (unsigned i = 0; i < AS(drm_i915_query)->num_items; ++i) {
        answer_query((struct drm_i915_query_item*)AS(drm_i915_query)->items_ptr + i);
      }
      break;
  }
}

int ioctl(int file, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (_IOC_TYPE(request) == DRM_IOCTL_BASE) {
    answer(_IOC_NR(request), argument);
  } else if ((uint32_t)request == DMA_BUF_IOCTL_EXPORT_SYNC_FILE) {
    AS(dma_buf_export_sync_file)->fd = dup(device_file);
  } else if (_IOC_TYPE(request) != DMA_BUF_BASE) {
    return syscall(SYS_ioctl, file, request, argument);
  }
  return 0;
}
