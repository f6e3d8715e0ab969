"""Delta debugging over three verdicts, and the rules for flaky reruns. Free of pytest."""
