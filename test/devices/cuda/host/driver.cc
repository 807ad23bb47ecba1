// A stand-in for the driver and cuBLAS, on the host, as we read their manuals. Work runs as late as
// a stream allows, new memory is dirty, and a block's threads run in turn from barrier to barrier.
#undef _FORTIFY_SOURCE
#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <chrono>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

struct Index { unsigned x; };
struct Entry { void (*run)(const void *); unsigned long bytes; };
using Work = std::vector<std::function<void()>>;

extern "C" {
Index threadIdx, blockIdx, gridDim;
// For the tests to read and set.
int graph_launches, gemm_calls, last_operand_type, last_compute_type, live_buffers, fault;
}

static Work queued, *captured;
static bool polled;

static CUresult enqueue(std::function<void()> work) {
  (captured ? *captured : queued).push_back(work);
  polled = false;
  return CUDA_SUCCESS;
}

constexpr unsigned threads = 256, stack_bytes = 1 << 17;
static jmp_buf scheduler, fibers[threads];
static std::function<void()> body;
static unsigned finished;

extern "C" void __syncthreads() {
  if (!_setjmp(fibers[threadIdx.x])) _longjmp(scheduler, 1);
}

static void start_fibers() {
  for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(stack_bytes), 0, stack_bytes};
    makecontext(&context, [] { for (;; finished++) __syncthreads(), body(); }, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
  }
}

static void run_block() {
  for (finished = 0; finished == 0;)
    for (threadIdx.x = threads; threadIdx.x--;)
      if (!_setjmp(scheduler)) _longjmp(fibers[threadIdx.x], 1);
  // Some threads skipped a barrier.
  if (finished != threads) abort();
}

static double element(const void *at, cudaDataType type, long long index) {
  if (type == CUDA_R_16F) return __half2float(((const __half *)at)[index]);
  if (type == CUDA_R_16BF) return __bfloat162float(((const __nv_bfloat16 *)at)[index]);
  return type == CUDA_R_32F ? ((const float *)at)[index] : ((const double *)at)[index];
}

template <class T, class V> CUresult give(T *out, V value) { return *out = (T)value, CUDA_SUCCESS; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult code, const char **out) {
  return give(out, code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "another");
}
CUresult cuDriverGetVersion(int *out) { return give(out, CUDA_VERSION); }
CUresult cuDeviceGetCount(int *out) { return give(out, 1); }
CUresult cuDeviceGet(CUdevice *out, int) { return give(out, 0); }
CUresult cuDeviceGetName(char *out, int, CUdevice) { return strcpy(out, "host"), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *out, CUdevice) { return give(out, 1ul << 32); }
CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute which, CUdevice) {
  return give(out, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0 : 9);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice) { return start_fibers(), give(out, 1); }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream *out, unsigned) { return give(out, 8); }
CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *out, CUdevice) { return give(out, 1); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void *) { return CUDA_SUCCESS; }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }
CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned) { return give(out, malloc(bytes)); }

CUresult cuStreamQuery(CUstream) {
  if (captured) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (fault) return (CUresult)fault;
  if (!polled && !queued.empty()) return polled = true, CUDA_ERROR_NOT_READY;
  for (auto &work : queued) work();
  return queued.clear(), CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t bytes, CUstream) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > 1 << 28) return CUDA_ERROR_OUT_OF_MEMORY;
  return live_buffers++, give(out, memset(malloc(bytes), 0xff, bytes));
}
CUresult cuMemFreeAsync(CUdeviceptr at, CUstream) {
  return live_buffers--, enqueue([=] { free((void *)at); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream) {
  return enqueue([=] { memcpy((void *)to, from, bytes); });
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream) {
  return enqueue([=] { memcpy(to, (void *)from, bytes); });
}

// The image is the path of a shared library.
CUresult cuModuleLoadData(CUmodule *out, const void *image) {
  give(out, dlopen((const char *)image, RTLD_NOW));
  return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) {
  give(out, dlsym(module, (std::string(name) + "_entry").c_str()));
  return *out ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned y, unsigned z, unsigned size,
                        unsigned, unsigned, unsigned, CUstream, void **parameters, void **) {
  if (blocks == 0 || y * z != 1 || size != threads) return CUDA_ERROR_INVALID_VALUE;
  auto entry = (const Entry *)function;
  std::vector<char> launch((char *)*parameters, (char *)*parameters + entry->bytes);
  return enqueue([=] {
    body = [&] { entry->run(launch.data()); };
    for (gridDim.x = blocks, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block();
  });
}

using Clock = std::chrono::steady_clock;
CUresult cuEventCreate(CUevent *out, unsigned) { return give(out, new Clock::time_point); }
CUresult cuEventDestroy(CUevent event) { return delete (Clock::time_point *)event, CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream) {
  return enqueue([=] { *(Clock::time_point *)event = Clock::now(); });
}
CUresult cuEventElapsedTime(float *out, CUevent from, CUevent to) {
  return give(out, (*(Clock::time_point *)to - *(Clock::time_point *)from).count() / 1e6);
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return give(&captured, new Work); }
CUresult cuStreamEndCapture(CUstream, CUgraph *out) { return give(out, captured), give(&captured, 0); }
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long) {
  return give(out, new Work(*(Work *)graph));
}
CUresult cuGraphDestroy(CUgraph graph) { return delete (Work *)graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return delete (Work *)graph, CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
  for (auto &work : *(Work *)graph) enqueue(work);
  return graph_launches++, CUDA_SUCCESS;
}

cublasStatus_t cublasCreate(cublasHandle_t *out) { return give(out, 1), CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetWorkspace(cublasHandle_t, void *, size_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
    const void *alpha, const void *a, cudaDataType type_a, int lda, long long step_a,
    const void *b, cudaDataType type_b, int ldb, long long step_b,
    const void *beta, void *c, cudaDataType type_c, int ldc, long long step_c,
    int batch, cublasComputeType_t compute, cublasGemmAlgo_t) {
  bool flip_a = op_a == CUBLAS_OP_T, flip_b = op_b == CUBLAS_OP_T;
  if (lda < (flip_a ? k : m) || ldb < (flip_b ? n : k) || ldc < m) return CUBLAS_STATUS_INVALID_VALUE;
  if (element(alpha, type_c, 0) != 1 || element(beta, type_c, 0) != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  gemm_calls++, last_operand_type = type_a, last_compute_type = compute;
  enqueue([=] {
    for (int item = 0; item < batch; item++)
      for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
          double sum = 0;
          for (int l = 0; l < k; l++)
            sum += element(a, type_a, item * step_a + (flip_a ? l + i * lda : i + l * lda)) *
                   element(b, type_b, item * step_b + (flip_b ? j + l * ldb : l + j * ldb));
          long long at = item * step_c + i + j * ldc;
          type_c == CUDA_R_32F ? ((float *)c)[at] = sum : ((double *)c)[at] = sum;
        }
  });
  return CUBLAS_STATUS_SUCCESS;
}
