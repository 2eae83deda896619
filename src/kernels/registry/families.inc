// The kernel families. Each has a folder, whose trials.cc lists its kernels for the registry.
KERNLET_FAMILY(matmul)
KERNLET_FAMILY(linear)
KERNLET_FAMILY(quant)
KERNLET_FAMILY(attention)
KERNLET_FAMILY(norm)
KERNLET_FAMILY(rope)
KERNLET_FAMILY(elementwise)
