"""`Device` on NVIDIA's driver. It shares the primary context with PyTorch and CuPy."""

import ctypes
from collections.abc import Sequence
from typing import Any

from wavekiln.cuda.device import EVERY_STREAM, Grid, HostArray, Limits
from wavekiln.cuda.nvrtc import INSTALL, cached_cubin
from wavekiln.errors import ToolchainError, UnsupportedError

try:
    from cuda.bindings import driver as cu
except ImportError as error:
    raise ToolchainError(f"device='cuda' needs the package cuda-core; {INSTALL}") from error

OLDEST_ARCHITECTURE = 80
OLDEST_DRIVER = 13_000  # An older driver cannot load what NVRTC 13 compiles.
IDLE_POOL_BYTES = 1 << 30  # freed memory is kept up to this much, as the driver is slow to give it


class DriverDevice:
    def __init__(self, index: int) -> None:
        try:
            _checked(cu.cuInit, 0)
        except (RuntimeError, ToolchainError) as error:
            raise ToolchainError(
                f"device='cuda' needs an NVIDIA GPU and its driver, and found none: {error}"
            ) from error
        if (version := _checked(cu.cuDriverGetVersion)) < OLDEST_DRIVER:
            raise ToolchainError(
                f"the GPU's driver supports CUDA {version // 1000}.{version % 1000 // 10}, and the "
                f"kernels need {OLDEST_DRIVER // 1000}; install NVIDIA's release 580 or later"
            )
        if index >= (count := _checked(cu.cuDeviceGetCount)):
            raise ToolchainError(f"there is no GPU 'cuda:{index}': the driver sees {count}")
        device = _checked(cu.cuDeviceGet, index)

        def attribute(name: str) -> int:
            key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(cu.cuDeviceGetAttribute, key, device))

        self.index = index
        self.limits = Limits(
            10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
            attribute("MULTIPROCESSOR_COUNT"),
            attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        if self.limits.architecture < OLDEST_ARCHITECTURE:
            raise UnsupportedError(
                f"'cuda:{index}' is sm_{self.limits.architecture}, and the kernels need "
                f"sm_{OLDEST_ARCHITECTURE} (Ampere) or later"
            )
        self._context = _checked(cu.cuDevicePrimaryCtxRetain, device)
        self._pool = self._new_pool()
        self._modules: dict[str, Any] = {}
        self._kernels: dict[tuple[str, str], Any] = {}

    def kernel(self, source: str, name: str) -> Any:
        if source not in self._modules:
            cubin = cached_cubin(source, self.limits.architecture)
            self._modules[source] = self._call(cu.cuModuleLoadData, cubin)
        if (source, name) not in self._kernels:
            kernel = self._call(cu.cuModuleGetFunction, self._modules[source], name.encode())
            self._kernels[source, name] = kernel
        return self._kernels[source, name]

    def capacity(self, kernel: Any, grid: Grid) -> int:
        if grid.cluster == 1:
            self._prepare(kernel, grid)
            query = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
            each = self._call(query, kernel, grid.threads, grid.shared_bytes)
            return int(each) * self.limits.multiprocessors
        try:
            self._prepare(kernel, grid)
            clusters = self._call(cu.cuOccupancyMaxActiveClusters, kernel, _config(grid, 0))
        except ToolchainError:  # how the driver says that it has no clusters of this size
            return 0
        return int(clusters) * grid.cluster

    def launch(self, kernel: Any, grid: Grid, words: Sequence[int], stream: int) -> None:
        self._prepare(kernel, grid)
        struct = (ctypes.c_int64 * len(words))(*words)
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(struct))
        config = _config(grid, stream)
        self._call(cu.cuLaunchKernelEx, config, kernel, ctypes.addressof(parameters), 0)

    def allocate(self, size: int, stream: int) -> int:
        return int(self._call(cu.cuMemAllocFromPoolAsync, size, self._pool, stream))

    def free(self, address: int, stream: int) -> None:
        self._call(cu.cuMemFreeAsync, address, stream)

    def clear(self, address: int, size: int, stream: int) -> None:
        self._call(cu.cuMemsetD8Async, address, 0, size, stream)

    def upload(self, address: int, array: HostArray, stream: int) -> None:
        self._call(cu.cuMemcpyHtoDAsync, address, array.ctypes.data, array.nbytes, stream)
        self.synchronize(stream)

    def download(self, array: HostArray, address: int, stream: int) -> None:
        self._call(cu.cuMemcpyDtoHAsync, array.ctypes.data, address, array.nbytes, stream)
        self.synchronize(stream)

    def order(self, first: int, then: int) -> None:
        event = self._call(cu.cuEventCreate, int(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        try:
            self._call(cu.cuEventRecord, event, first)
            self._call(cu.cuStreamWaitEvent, then, event, 0)
        finally:
            self._call(cu.cuEventDestroy, event)

    def synchronize(self, stream: int) -> None:
        if stream == EVERY_STREAM:
            self._call(cu.cuCtxSynchronize)
        else:
            self._call(cu.cuStreamSynchronize, stream)

    def _prepare(self, kernel: Any, grid: Grid) -> None:
        """Large shared memory and large clusters must be asked for."""
        if grid.shared_bytes:
            self._allow(kernel, "MAX_DYNAMIC_SHARED_SIZE_BYTES", self.limits.shared_bytes)
        if grid.cluster > 1:
            self._allow(kernel, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)

    def _allow(self, kernel: Any, name: str, value: int) -> None:
        key = getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        self._call(cu.cuFuncSetAttribute, kernel, key, value)

    def _new_pool(self) -> Any:
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.index
        pool = self._call(cu.cuMemPoolCreate, properties)
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self._call(cu.cuMemPoolSetAttribute, pool, threshold, cu.cuuint64_t(IDLE_POOL_BYTES))
        return pool

    def _call(self, function: Any, *arguments: object) -> Any:
        """On any thread, and without changing that thread's current device."""
        _checked(cu.cuCtxPushCurrent, self._context)
        try:
            return _checked(function, *arguments)
        finally:
            cu.cuCtxPopCurrent()


def _checked(function: Any, *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status != cu.CUresult.CUDA_SUCCESS:
        raise ToolchainError(f"the GPU's driver reports {status.name} in {function.__name__}")
    return results[0] if results else None


def _config(grid: Grid, stream: int) -> Any:
    config, attribute = cu.CUlaunchConfig(), cu.CUlaunchAttribute()
    config.gridDimX, config.gridDimY, config.gridDimZ = grid.blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = grid.threads, 1, 1
    config.sharedMemBytes, config.hStream = grid.shared_bytes, cu.CUstream(stream)
    if grid.cluster > 1:
        attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = attribute.value.clusterDim
        size.x, size.y, size.z = grid.cluster, 1, 1
    else:
        attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        attribute.value.cooperative = int(grid.is_cooperative)
    config.attrs, config.numAttrs = [attribute], 1
    return config
