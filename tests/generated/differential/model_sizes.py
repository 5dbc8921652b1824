"""The lengths that the models of export_kernels.py take, in int32 values."""

FIXED_LENGTHS = [10, 3000, 70_000, 600_000, 2_200_000]
BOUND = 3_000_000
