"""What is predicted from what: inputs, labels and windows."""
