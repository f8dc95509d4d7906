"""What `import kernelrace` offers."""
