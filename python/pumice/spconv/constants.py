"""Settings that callers may change at any time."""

import os

# Lets a GPU round the factors of float32 products to 10 bits.
SPCONV_ALLOW_TF32 = False

# The layout of the weights in a state dict: "RSCK" (spconv 1), "RSKC" (2.1's native algorithm), or
# "KRSC" or "" (2.2 and later).
SAVED_WEIGHT_LAYOUT = os.getenv("SPCONV_SAVED_WEIGHT_LAYOUT", "")

# These have no effect.
ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
NDIM_DONT_CARE = 3
SPCONV_DEBUG_SAVE_PATH = ""
SPCONV_DEBUG_WEIGHT = False
SPCONV_DO_SORT = True
SPCONV_FX_TRACE_MODE = False
SPCONV_USE_DIRECT_TABLE = True
