// A libcuda.so.1 over the emulator, so that the calls to the driver are made too. It is compiled
// against the real cuda.h. Its "cubin" is the path of an emulated module.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string>

namespace {
constexpr int MULTIPROCESSORS = 132, MOST_SHARED_BYTES = 227 * 1024;
thread_local int contexts;
int handle;

struct Kernel {
    void *entry;
    unsigned shared_bytes = 48 * 1024, largest_cluster = 8;
};

unsigned cluster_of(const CUlaunchConfig &config) {
    const CUlaunchAttribute &own = config.attrs[0];
    if (own.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return 1;
    return own.value.clusterDim.x * own.value.clusterDim.y * own.value.clusterDim.z;
}
}  // namespace

#define PLAIN(...) { __VA_ARGS__; return CUDA_SUCCESS; }
#define IN_CONTEXT(...) { if (!contexts) return CUDA_ERROR_INVALID_CONTEXT; PLAIN(__VA_ARGS__) }
#define REQUIRE(condition) if (!(condition)) return CUDA_ERROR_INVALID_VALUE

extern "C" {
int run_grid(void *, const void *, unsigned, unsigned, unsigned, unsigned, int, int);

CUresult cuGetProcAddress(const char *name, void **function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult *) {
    void *self = dlopen("libcuda.so.1", RTLD_LAZY);
    *function = dlsym(self, (std::string(name) + "_v2").c_str());
    if (!*function) *function = dlsym(self, name);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return getenv("NO_DEVICE") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) PLAIN(*version = getenv("OLD_DRIVER") ? 12040 : CUDA_VERSION)
CUresult cuDeviceGetCount(int *count) PLAIN(*count = 1)
CUresult cuDeviceGet(CUdevice *device, int index) PLAIN(*device = index)
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) PLAIN(*context = (CUcontext)&handle)
CUresult cuCtxPushCurrent(CUcontext context)
    PLAIN(REQUIRE(context == (CUcontext)&handle); contexts++)
CUresult cuCtxPopCurrent(CUcontext *) IN_CONTEXT(contexts--)
CUresult cuCtxGetDevice(CUdevice *device) IN_CONTEXT(*device = 0)

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: PLAIN(*value = 9)
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: PLAIN(*value = 0)
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: PLAIN(*value = MULTIPROCESSORS)
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: PLAIN(*value = MOST_SHARED_BYTES)
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
    IN_CONTEXT(REQUIRE(*module = (CUmodule)dlopen((const char *)image, RTLD_NOW)))
CUresult cuModuleUnload(CUmodule module) IN_CONTEXT(dlclose(module))
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) IN_CONTEXT(
    void *entry = dlsym(module, ("enter_" + std::string(name)).c_str());
    REQUIRE(entry);
    *kernel = (CUfunction) new Kernel{entry})

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    Kernel &kernel = *(Kernel *)function;
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
        PLAIN(kernel.largest_cluster = 16)
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    PLAIN(REQUIRE(value <= MOST_SHARED_BYTES); kernel.shared_bytes = value)
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, CUfunction kernel, int,
                                                     size_t bytes)
    IN_CONTEXT(*count = bytes <= ((Kernel *)kernel)->shared_bytes)
CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction kernel, const CUlaunchConfig *config)
    IN_CONTEXT(REQUIRE(cluster_of(*config) <= ((Kernel *)kernel)->largest_cluster);
               *count = MULTIPROCESSORS / cluster_of(*config))

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    const Kernel &kernel = *(Kernel *)function;
    const CUlaunchAttribute &own = config->attrs[0];
    const bool is_cooperative = own.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && own.value.cooperative;
    REQUIRE(config->numAttrs == 1 && !extra && config->sharedMemBytes <= kernel.shared_bytes);
    REQUIRE(config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ == 1);
    IN_CONTEXT(REQUIRE(!run_grid(kernel.entry, parameters[0], config->gridDimX, config->blockDimX,
                                 config->sharedMemBytes, cluster_of(*config), is_cooperative, 0)))
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) IN_CONTEXT(
    REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    *pool = (CUmemoryPool)&handle)
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void *value)
    IN_CONTEXT(REQUIRE(*(cuuint64_t *)value))
CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
    IN_CONTEXT(REQUIRE(size); *address = (CUdeviceptr)memset(malloc(size), -1, size))
CUresult cuMemFree(CUdeviceptr address) IN_CONTEXT(free((void *)address))
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool, CUstream) {
    return size >> 40 ? CUDA_ERROR_OUT_OF_MEMORY : cuMemAlloc(address, size);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) { return cuMemFree(address); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream)
    IN_CONTEXT(memset((void *)to, value, size))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream)
    IN_CONTEXT(memcpy((void *)to, from, size))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream)
    IN_CONTEXT(memcpy(to, (void *)from, size))

CUresult cuCtxSynchronize() IN_CONTEXT()
CUresult cuStreamSynchronize(CUstream) IN_CONTEXT()
CUresult cuEventCreate(CUevent *event, unsigned) IN_CONTEXT(*event = (CUevent)&handle)
CUresult cuEventRecord(CUevent event, CUstream) IN_CONTEXT(REQUIRE(event == (CUevent)&handle))
CUresult cuStreamWaitEvent(CUstream, CUevent event, unsigned)
    IN_CONTEXT(REQUIRE(event == (CUevent)&handle))
CUresult cuEventDestroy(CUevent) IN_CONTEXT()
}
