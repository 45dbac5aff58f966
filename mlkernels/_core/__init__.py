"""What every family shares: dispatch, threads, scratch, array checks, interrupts and the GEMM driver."""
