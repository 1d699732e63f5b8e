"""One loop for pre-training and fine-tuning. It takes arrays and knows nothing of files."""
