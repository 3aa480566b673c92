"""Settings for the kernels. Only `allow_tf32` has an effect."""

# Lets a GPU round the factors of a convolution's float32 products to 10 bits.
allow_tf32 = False
allow_fp16 = True
benchmark = False
hash_rsv_ratio = 2
