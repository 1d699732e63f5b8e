"""Image in, mask and confidence out."""
