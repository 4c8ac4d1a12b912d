"""Learning a kernel's parameters and C by the gradient of an estimate of the error."""
