/**
 * All that we use of NVIDIA's libraries, spelled as their headers spell it. `npm run cuda-check` has
 * a C++ compiler compare each line with the headers of each major version.
 */

/** Of CUDA, in the order in which they are tried. */
export const majorVersions = [13, 12];

/** What each of NVIDIA's types is to the calling convention. */
export const types = {
  CUresult: "int",
  CUdevice: "int",
  CUdevice_attribute: "int",
  CUmemPool_attribute: "int",
  CUstreamCaptureMode: "int",
  CUdeviceptr: "uint64_t",
  CUcontext: "void *",
  CUstream: "void *",
  CUmemoryPool: "void *",
  CUmodule: "void *",
  CUfunction: "void *",
  CUevent: "void *",
  CUgraph: "void *",
  CUgraphExec: "void *",
  nvrtcResult: "int",
  nvrtcProgram: "void *",
  cublasStatus_t: "int",
  cublasHandle_t: "void *",
  cudaStream_t: "void *",
  cublasOperation_t: "int",
  cudaDataType: "int",
  cublasComputeType_t: "int",
  cublasGemmAlgo_t: "int",
} as const;

export const constants = {
  CUDA_SUCCESS: 0,
  NVRTC_SUCCESS: 0,
  CUBLAS_STATUS_SUCCESS: 0,
  CUDA_ERROR_OUT_OF_MEMORY: 2,
  CUDA_ERROR_NOT_READY: 600,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: 76,
  CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: 115,
  CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: 4,
  CU_STREAM_NON_BLOCKING: 1,
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL: 1,
  CU_EVENT_DEFAULT: 0,
  CUBLAS_STATUS_ALLOC_FAILED: 3,
  CUBLAS_OP_N: 0,
  CUBLAS_OP_T: 1,
  CUBLAS_GEMM_DEFAULT: -1,
  CUBLAS_COMPUTE_32F: 68,
  CUBLAS_COMPUTE_32F_FAST_TF32: 77,
  CUBLAS_COMPUTE_64F: 70,
  CUDA_R_32F: 0,
  CUDA_R_64F: 1,
  CUDA_R_16F: 2,
  CUDA_R_16BF: 14,
} as const;

export interface Bindings<Name extends string = string> {
  /** The toolkit's libraries have the major version after this. */
  readonly file: string;
  /** The type that every function returns, in which 0 is success. */
  readonly status: keyof typeof types;
  readonly outOfMemory?: number;
  /** The types of each function's parameters. */
  readonly functions: Readonly<Record<Name, string>>;
  /** What the newest headers call in place of these, with the same parameters. Old drivers lack it. */
  readonly successors?: Readonly<Partial<Record<Name, string>>>;
}

export const driverBindings = {
  file: "libcuda.so.1",
  status: "CUresult",
  outOfMemory: constants.CUDA_ERROR_OUT_OF_MEMORY,
  functions: {
    cuInit: "unsigned int",
    cuGetErrorName: "CUresult, const char **",
    cuDriverGetVersion: "int *",
    cuDeviceGetCount: "int *",
    cuDeviceGet: "CUdevice *, int",
    cuDeviceGetName: "char *, int, CUdevice",
    cuDeviceTotalMem_v2: "size_t *, CUdevice",
    cuDeviceGetAttribute: "int *, CUdevice_attribute, CUdevice",
    cuDevicePrimaryCtxRetain: "CUcontext *, CUdevice",
    cuCtxSetCurrent: "CUcontext",
    cuStreamCreate: "CUstream *, unsigned int",
    cuStreamQuery: "CUstream",
    cuDeviceGetDefaultMemPool: "CUmemoryPool *, CUdevice",
    cuMemPoolSetAttribute: "CUmemoryPool, CUmemPool_attribute, void *",
    cuMemPoolTrimTo: "CUmemoryPool, size_t",
    cuMemAllocAsync: "CUdeviceptr *, size_t, CUstream",
    cuMemFreeAsync: "CUdeviceptr, CUstream",
    cuMemHostAlloc: "void **, size_t, unsigned int",
    cuMemcpyHtoDAsync_v2: "CUdeviceptr, const void *, size_t, CUstream",
    cuMemcpyDtoHAsync_v2: "void *, CUdeviceptr, size_t, CUstream",
    cuModuleLoadData: "CUmodule *, const void *",
    cuModuleGetFunction: "CUfunction *, CUmodule, const char *",
    cuLaunchKernel: `CUfunction, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int,
      unsigned int, unsigned int, CUstream, void **, void **`,
    cuEventCreate: "CUevent *, unsigned int",
    cuEventRecord: "CUevent, CUstream",
    cuEventElapsedTime: "float *, CUevent, CUevent",
    cuEventDestroy_v2: "CUevent",
    cuStreamBeginCapture_v2: "CUstream, CUstreamCaptureMode",
    cuStreamEndCapture: "CUstream, CUgraph *",
    cuGraphInstantiateWithFlags: "CUgraphExec *, CUgraph, unsigned long long",
    cuGraphDestroy: "CUgraph",
    cuGraphLaunch: "CUgraphExec, CUstream",
    cuGraphExecDestroy: "CUgraphExec",
  },
  successors: { cuEventElapsedTime: "cuEventElapsedTime_v2" },
} as const satisfies Bindings;

export const nvrtcBindings = {
  file: "libnvrtc.so",
  status: "nvrtcResult",
  functions: {
    nvrtcVersion: "int *, int *",
    nvrtcGetNumSupportedArchs: "int *",
    nvrtcGetSupportedArchs: "int *",
    nvrtcCreateProgram:
      "nvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *",
    nvrtcCompileProgram: "nvrtcProgram, int, const char *const *",
    nvrtcGetProgramLogSize: "nvrtcProgram, size_t *",
    nvrtcGetProgramLog: "nvrtcProgram, char *",
    nvrtcGetCUBINSize: "nvrtcProgram, size_t *",
    nvrtcGetCUBIN: "nvrtcProgram, char *",
    nvrtcDestroyProgram: "nvrtcProgram *",
  },
} as const satisfies Bindings;

export const cublasBindings = {
  file: "libcublas.so",
  status: "cublasStatus_t",
  outOfMemory: constants.CUBLAS_STATUS_ALLOC_FAILED,
  functions: {
    cublasCreate_v2: "cublasHandle_t *",
    cublasSetStream_v2: "cublasHandle_t, cudaStream_t",
    cublasSetWorkspace_v2: "cublasHandle_t, void *, size_t",
    cublasGemmStridedBatchedEx: `cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
      const void *, const void *, cudaDataType, int, long long, const void *, cudaDataType, int, long long,
      const void *, void *, cudaDataType, int, long long, int, cublasComputeType_t, cublasGemmAlgo_t`,
  },
} as const satisfies Bindings;
