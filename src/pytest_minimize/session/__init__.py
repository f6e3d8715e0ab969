"""A whole pytest run: noting its failures, sharing out the time, and handing on the results."""
