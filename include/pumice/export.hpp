#pragma once

/// Marks a symbol that the library exports. Everything else is hidden.
#define PUMICE_API __attribute__((visibility("default")))

/// Marks a function that kernels may call, on the host or on a device.
#ifdef __CUDACC__
#define PUMICE_HD __host__ __device__
#else
#define PUMICE_HD
#endif
