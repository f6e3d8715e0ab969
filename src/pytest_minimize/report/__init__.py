"""One result model, and the forms in which people read it."""
