"""What a model is: its classes, its architecture and its folder."""
