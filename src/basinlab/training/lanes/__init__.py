"""The lane kernel: Elman networks trained side by side, one in each lane of a vector."""
