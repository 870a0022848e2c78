"""Which images show the same pavement: between two sets, and within one."""
