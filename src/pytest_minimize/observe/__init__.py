"""What a run did: how it failed, and which lines, operands and secrets it touched."""
