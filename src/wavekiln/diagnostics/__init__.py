"""What a model costs, whether its compiled form is right, and how fast it runs."""
