"""What reruns and known outcomes show about a failure, beyond its smallest form."""
