"""PyTorch's quickstart tutorial on Fashion-MNIST."""
