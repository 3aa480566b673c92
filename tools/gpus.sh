#!/bin/sh
# Lists the kinds of GPU that this machine has a driver for, one on each line: `sm_86` and the like
# for NVIDIA's, and `intel`.

nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
  sed -n 's/^\([0-9][0-9]*\)\.\([0-9]\)$/sm_\1\2/p' | sort -u

if grep -qsx 0x8086 /sys/class/drm/renderD*/device/vendor &&
  { /sbin/ldconfig -p | grep -q libze_intel_gpu || grep -qs libigdrcl /etc/OpenCL/vendors/*; }; then
  echo intel
fi
