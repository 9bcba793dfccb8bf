"""What the back ends that record a call and then trace it, torch and JAX, have in common."""
