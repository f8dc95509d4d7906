"""Speed and accuracy, each as a ratio to a peer in the same run. Run one at a time, on an idle machine."""
