"""Write the evidence out as the issue's title, labels and Markdown."""
