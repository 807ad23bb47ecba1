// A stand-in for NVRTC, which has the host's compiler make a library for driver.cc to load.
// FOLDER holds that driver and kernel.h, and takes the libraries.
#include <cuda.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct _nvrtcProgram { char source[4096], image[4096]; };

template <class T, class V> nvrtcResult give(T *out, V value) { return *out = value, NVRTC_SUCCESS; }

nvrtcResult nvrtcVersion(int *major, int *minor) { return give(major, CUDA_VERSION / 1000), give(minor, 0); }
nvrtcResult nvrtcGetNumSupportedArchs(int *out) { return give(out, 1); }
nvrtcResult nvrtcGetSupportedArchs(int *out) { return give(out, 90); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *out, const char *source, const char *, int,
                               const char *const *, const char *const *) {
  auto program = new _nvrtcProgram{FOLDER "/XXXXXX.cc"};
  FILE *file = fdopen(mkstemps(program->source, 3), "w");
  fputs(source, file);
  for (const char *name = source; (name = strstr(name, "kernel_")); name++)
    fprintf(file, "\nENTRY(%.*s)", (int)strcspn(name, "("), name);
  fclose(file);
  sprintf(program->image, "%s.so", program->source);
  return give(out, program);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char *const *) {
  setenv("source", program->source, 1), setenv("folder", FOLDER, 1);
  int failed = system("c++ " KERNEL_FLAGS " -include \"$folder/kernel.h\" \"$source\""
                      " \"$folder/libcuda.so.1\" -o \"$source.so\"");
  return failed ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t *out) { return give(out, 1); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char *out) { return give(out, 0); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *out) { return give(out, strlen(program->image) + 1); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *out) { return strcpy(out, program->image), NVRTC_SUCCESS; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) { return delete *program, NVRTC_SUCCESS; }
